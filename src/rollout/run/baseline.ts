import type { Loss, Traffic } from '../recording.js';
import { isUnansweredConnect } from '../traffic/answer.js';
import { shownUrl, type RequestSpec } from '../traffic/request.js';

export const BASELINE_MS = 5000;
export const PAUSE_BETWEEN_RUNS =
  'a node remembers an unanswered connection for two minutes and can misroute new ones, so wait that long between runs from one machine';

const MAX_UNSENT_SHARE = 0.05;
/** A longer pause could hide all that one stop loses. */
const MAX_PAUSE_MS = 3000;

/** Why the requests before the restart show that the run could tell nothing. */
export function whyBaselineFails(traffic: Traffic, request: RequestSpec): string | undefined {
  const [loss] = traffic.losses;
  if (loss) {
    const hint = hintFor(loss, sentOf(traffic) > traffic.losses.length);
    return `${request.method} ${shownUrl(request)} fails before the restart: ${loss.error}${hint}`;
  }
  // Five seconds are too few to judge the rate by one short pause.
  return whyCached(traffic) ?? (traffic.unsent > sentOf(traffic) ? whyOffRate(traffic) : undefined);
}

export function whyCached(traffic: Traffic): string | undefined {
  if (traffic.cached === 0) return undefined;
  return `${traffic.cached} of ${sentOf(traffic)} answers came from a cache, which hides what the Pods do; use a request that is not cached, such as a POST`;
}

export function whyOffRate(traffic: Traffic): string | undefined {
  const { unsent, longestPauseMs, rate } = traffic;
  const due = sentOf(traffic) + unsent;
  if (unsent <= MAX_UNSENT_SHARE * due && longestPauseMs <= MAX_PAUSE_MS) return undefined;
  return `this machine could not keep ${rate} requests a second: ${unsent} of ${due} were not sent; lower --rate, or give it more CPU and open files`;
}

export function sentOf({ fresh, pooled }: Traffic): number {
  return fresh.sent + pooled.sent;
}

function hintFor(loss: Loss, haveOthersSucceeded: boolean): string {
  const { status = 0, stage, type, error } = loss;
  if (status >= 300 && status < 400)
    return '; an ingress answers a redirect by itself, so give the URL that it leads to';
  if (status === 401 || status === 403) return '; give the credentials with --header';
  if (status === 429) return '; lower --rate';
  if (error === 'ERR_TLS_CERT_ALTNAME_INVALID') return '; the certificate is for another host';
  if (/CERT|UNABLE_TO_VERIFY/.test(error)) return '; if the certificate is from your own authority, give --ca-file';
  if (haveOthersSucceeded && isUnansweredConnect(loss))
    return `, though other requests succeeded; ${PAUSE_BETWEEN_RUNS}`;
  if (haveOthersSucceeded && stage === 'connecting') return ', though other requests succeeded';
  if (stage === 'connecting') return '; check the URL, and run the command as a Job if only the cluster can reach it';
  return type === 'timeout' ? '; if the request is meant to be slow, raise --request-timeout' : '';
}
