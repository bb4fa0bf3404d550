import { podsReplaced, type RolloutRecording } from '../recording.js';
import { PAUSE_BETWEEN_RUNS, whyCached, whyOffRate } from '../run/baseline.js';
import type { RolloutPlan } from '../run/prepare.js';
import { isUnansweredConnect } from '../traffic/answer.js';

// What a run cannot vouch for.

/** Each of these makes "nothing was lost" worthless. */
export function blindSpotsOf(recording: RolloutRecording, plan: RolloutPlan): string[] {
  const { ending, traffic } = recording;
  const end = ending.type === 'cut-short' ? ending.reason : whyNothingWasTested(recording, plan);
  return [end, whyCached(traffic), whyOffRate(traffic)].filter((reason) => reason !== undefined);
}

export function caveatsOf(
  { pods, ending, traffic, watchFault }: RolloutRecording,
  { request, route }: RolloutPlan,
): string[] {
  const kept = pods.filter(({ isOld, stop }) => isOld && !stop).length;
  const mayBeRetried =
    route.through !== 'service' && ['GET', 'HEAD', 'PUT', 'DELETE', 'OPTIONS'].includes(request.method);
  const isSafeMethod = request.method === 'GET' || request.method === 'HEAD';
  return [
    ending.type === 'still-losing' && 'requests were still failing when the run ended, after the Pods had settled',
    watchFault !== undefined &&
      traffic.losses.length > 0 &&
      `a watch broke or fell behind, so every cause is only suspected: ${watchFault}`,
    ending.type !== 'cut-short' &&
      kept > 0 &&
      podsReplaced(pods) > 0 &&
      `the rollout left ${kept} of the old Pods running`,
    traffic.losses.some(isUnansweredConnect) && `some connections got no answer; ${PAUSE_BETWEEN_RUNS}`,
    (mayBeRetried || isSafeMethod) &&
      `a proxy or a mesh may retry a failed ${request.method}, which hides losses; --method POST shows them`,
  ].filter((caveat) => caveat !== false);
}

function whyNothingWasTested(
  { pods, listedPods }: RolloutRecording,
  { command, route }: RolloutPlan,
): string | undefined {
  if (podsReplaced(pods) === 0)
    return `the ${command.length > 0 ? 'command' : 'restart'} replaced no Pod, so no rollout was tested`;
  const isReached = pods.some(({ name, stop }) => stop && (listedPods?.includes(name) ?? true));
  return route.through && !isReached ? `no Pod that stopped was behind ${route.words}` : undefined;
}
