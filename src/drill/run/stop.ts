import { raise } from '../error.js';
import type { Plan } from '../plan/plan.js';
import type { PlannedRequest } from '../plan/request.js';
import { hookTimeOf, type Subject } from '../plan/subject.js';
import { failureOf, lossOf } from '../readings/failure.js';
import { courseOf } from '../readings/recording.js';
import { whyUnstoppable } from '../readings/stop.js';
import { now, PATIENCE_SECONDS, type LiveCopy, type Progress } from './live-copy.js';
import { openRequest } from './send-request.js';

/** How long before SIGTERM the request is sent. */
const LEAD_SECONDS = 1.5;
/** How long before that its connection is opened. A server closes one that stays silent for much longer. */
const OPENING_SECONDS = 4;

export async function stopCopy(copy: LiveCopy, plan: Plan, progress: Progress): Promise<void> {
  const { recording } = copy;
  const { graceSeconds, subjects } = plan;
  // An exit during the cut is part of that experiment's result.
  raise(recording.cut ? lossOf(recording) : failureOf(recording, now()));
  if (subjects.every((subject) => whyUnstoppable(recording, subject))) return;
  const request =
    !recording.request && plan.request && !whyUnstoppable(recording, plan.request.subject) && plan.request;
  const ending = new AbortController();
  const deletePod = async (): Promise<void> => {
    recording.deletedAt = now();
    await copy.deletePod();
  };
  try {
    progress('stop', `deleting the copy, which has ${graceSeconds} s to exit`);
    if (request) await deleteDuring(request, { copy, graceSeconds, deletePod }, ending.signal);
    else await deletePod();
    const hasExited = ({ name }: Subject): boolean => courseOf(recording, name).exit !== undefined;
    await copy.until(() => copy.isGone || subjects.every(hasExited), graceSeconds + 2 * PATIENCE_SECONDS);
    if (request && !(await copy.until(() => recording.request !== undefined, PATIENCE_SECONDS))) {
      recording.request = { unsent: 'the tunnel to the copy stalled' };
    }
  } finally {
    ending.abort();
  }
}

/** Sends the request just before SIGTERM: before the deletion, or during the preStop sleep. */
async function deleteDuring(
  request: PlannedRequest,
  { copy, graceSeconds, deletePod }: { copy: LiveCopy; graceSeconds: number; deletePod: () => Promise<void> },
  ending: AbortSignal,
): Promise<void> {
  const { recording } = copy;
  const sendAfter = hookTimeOf(request.subject.patched, graceSeconds).seconds - LEAD_SECONDS;
  const reach = async (seconds: number): Promise<void> => {
    const deletion = recording.deletedAt === undefined ? deletePod() : undefined;
    await Promise.all([deletion, copy.until(() => now() >= (recording.deletedAt ?? 0) + seconds)]);
  };
  if (sendAfter > OPENING_SECONDS) await reach(sendAfter - OPENING_SECONDS);
  const send = await openRequest(copy, request, AbortSignal.any([copy.signal, ending]));
  if (sendAfter >= 0) await reach(sendAfter);
  void send().then((exchange) => (recording.request ??= exchange));
  if (sendAfter < 0) await copy.until(() => false, -sendAfter).then(deletePod);
}
