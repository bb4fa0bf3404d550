import { ClusterError } from '../../cluster/errors.js';
import { execInPod } from '../../cluster/streams.js';
import { cutCommand, healCommand, HELPER } from '../copy/helper.js';
import { FAILURES_TO_UNREADY } from '../copy/probes.js';
import { raise } from '../error.js';
import type { Plan } from '../plan/plan.js';
import type { Subject } from '../plan/subject.js';
import { subjectsFor } from '../readings/conclude.js';
import { whyUncuttable } from '../readings/dependency.js';
import { failureOf, lossOf, troubleOf } from '../readings/failure.js';
import { courseOf } from '../readings/recording.js';
import { now, PATIENCE_SECONDS, type LiveCopy, type Progress } from './live-copy.js';

/** How long a failure has to last before the cut ends early. The control would have failed by then too. */
const HOLD_SECONDS = 4;

export async function cutNetwork(copy: LiveCopy, plan: Plan, progress: Progress): Promise<void> {
  const { recording } = copy;
  const isReady = ({ name }: { name: string }): boolean => courseOf(recording, name).isReady;
  const wait = (isDone: () => boolean, seconds: number): Promise<boolean> =>
    copy.until(() => {
      raise(lossOf(recording));
      return isDone();
    }, seconds);
  const subjects = subjectsFor('dependency', plan).filter((subject) => !whyUncuttable(subject) && isReady(subject));
  if (subjects.length === 0) return;

  progress('dependency', 'waiting for the helper');
  await wait(() => isReady({ name: HELPER }) || troubleOf(recording, HELPER) !== undefined, PATIENCE_SECONDS);
  if (!isReady({ name: HELPER })) {
    const trouble = troubleOf(recording, HELPER) ?? "did not pass its own probe, which is the cut's control";
    recording.cutProblem = `the helper ${trouble}; --helper-image takes any busybox`;
    return;
  }
  raise(failureOf(recording, now()));

  // A probe that hangs needs its whole timeout to fail.
  const slowest = Math.max(...subjects.map(({ probe }) => probe?.timeoutSeconds ?? 1));
  const seconds = Math.max(plan.options.cutSeconds, FAILURES_TO_UNREADY * (slowest + 1) + 2);
  const hasFailed = ({ name }: Subject): boolean => {
    const last = courseOf(recording, name).changes.at(-1);
    return last?.isReady === false && now() - last.at >= HOLD_SECONDS;
  };
  progress('dependency', `the copy can reach nothing, for up to ${seconds} s`);
  const from = now();
  if (await inHelper(copy, 'made', cutCommand(copy.pod ?? {}))) await wait(() => subjects.every(hasFailed), seconds);
  const to = now();
  // Also after a cut that was half made.
  if (!(await inHelper(copy, 'undone', healCommand(copy.pod ?? {})))) return;
  progress('dependency', 'the network is back');
  await wait(() => subjects.every((one) => isReady(one) || courseOf(recording, one.name).exit), PATIENCE_SECONDS);
  recording.cut = { from, to, watchedUntil: now() };
}

async function inHelper(copy: LiveCopy, deed: string, command: string[]): Promise<boolean> {
  const signal = AbortSignal.any([copy.signal, AbortSignal.timeout(PATIENCE_SECONDS * 1000)]);
  try {
    await execInPod(copy.api, { ...copy.podName, container: HELPER }, command, signal);
    return true;
  } catch (error) {
    if (!(error instanceof ClusterError)) throw error;
    copy.recording.cutProblem ??= `the cut could not be ${deed}: ${error.message}`;
    return false;
  }
}
