import { listSome, quote } from '../../base/text.js';
import { DrillError, raise } from '../error.js';
import type { Plan } from '../plan/plan.js';
import type { Subject } from '../plan/subject.js';
import { failureOf, stageOf } from '../readings/failure.js';
import { courseOf } from '../readings/recording.js';
import { probeErrorOf } from '../readings/start.js';
import { now, type LiveCopy, type Progress } from './live-copy.js';

/** How long a container with no probe gets to set up its signal handlers. */
const SETTLING_SECONDS = 5;

/** Waits until each container has passed its probe, or will not. */
export async function awaitStart(copy: LiveCopy, plan: Plan, progress: Progress): Promise<void> {
  const { recording } = copy;
  const beganAt = now();
  const isSettled = (subject: Subject): boolean => {
    const { readyAt, startedAt = Infinity } = courseOf(recording, subject.name);
    if (readyAt === undefined) return probeErrorOf(recording, subject, now()) !== undefined;
    const isProbed = !subject.flaw && (subject.probe ?? subject.written.readinessProbe) !== undefined;
    return isProbed || now() - startedAt >= SETTLING_SECONDS;
  };
  await copy.until(() => {
    raise(failureOf(recording, now()));
    const starts = plan.subjects.flatMap(({ name }) => courseOf(recording, name).startedAt ?? []);
    const isOver = now() - Math.max(beganAt, ...starts) > plan.timeoutSeconds;
    const pending = plan.subjects.filter((subject) => !isSettled(subject));
    const { text, container } = stageOf(recording);
    if (starts.length === 0 && isOver)
      throw new DrillError(`after ${plan.timeoutSeconds} s the copy ${text}`, container);
    if (starts.length === 0) progress('copy', `the copy ${text}`);
    else if (pending.length > 0)
      progress('start', `waiting for ${namesOf(pending)} to come up, for up to ${plan.timeoutSeconds} s`);
    return isOver || pending.length === 0;
  });
  recording.startEndedAt = now();
}

function namesOf(subjects: readonly Subject[]): string {
  return listSome(
    subjects.map(({ name }) => quote(name)),
    3,
  );
}
