import { printable } from '../../base/text.js';
import { tenths, type Measurement, type Reading } from '../outcome.js';
import type { Plan } from '../plan/plan.js';
import { allowedSecondsOf, endpointOf, keptDelayOf, type Subject } from '../plan/subject.js';
import { fixForStart, isTight, mayBeKilled } from './advice.js';
import { courseOf, eventsOf, type Course, type Recording } from './recording.js';

/** An error can be the runtime's passing trouble. */
const ERRORING_SECONDS = 10;
/** The probe runs once a second, so it passes this much later than it could have, on average. */
const MEAN_WAIT_SECONDS = 0.5;
/** A pass this soon after an `exec` probe's delay was its first try. */
const FIRST_TRY_SECONDS = 2.5;

/** The kubelet discards the result of a probe that it could not run, so such a probe never passes and never kills. */
export function probeErrorOf(recording: Recording, { name }: Subject, now: number): string | undefined {
  const tries = eventsOf(recording, 'Unhealthy', name);
  const [first] = tries;
  const onlyErrors = tries.every(({ message }) => /^\w+ probe errored/.test(message));
  return first && onlyErrors && now - first.at >= ERRORING_SECONDS ? detailOf(first.message) : undefined;
}

export function readStart(recording: Recording, subject: Subject, plan: Plan): Reading {
  const course = courseOf(recording, subject.name);
  const { startedAt, readyAt } = course;
  const endedAt = recording.startEndedAt ?? 0;
  if (subject.flaw) return { unmeasured: subject.flaw };
  if (startedAt === undefined) return { unmeasured: 'never ran' };
  const hasPassed = readyAt !== undefined && readyAt <= endedAt;
  const error = hasPassed ? undefined : probeErrorOf(recording, subject, endedAt);
  if (error !== undefined) return { unmeasured: `has a probe that only errors: ${error}` };

  const allowances = allowancesOf(subject, course);
  const allowed = allowances.allowedStartSeconds;
  if (!hasPassed) {
    return { measured: allowances, ...readNoPass(recording, subject, Math.floor(endedAt - startedAt), allowed) };
  }
  const startSeconds = tenths(readyAt - startedAt - MEAN_WAIT_SECONDS);
  const measured = { ...allowances, startSeconds, startBound: boundOf(startSeconds, subject, plan) };
  const takes = `takes ${startSeconds} s to start`;
  if (!isTight(startSeconds, allowed, subject)) return { measured };
  const fix = fixForStart(startSeconds, subject, plan);
  if (!mayBeKilled(startSeconds, allowed, subject))
    return { measured, notice: `${takes}, close to the ${allowed} s that it is allowed; ${fix}` };
  const fate =
    startSeconds > allowed ? ', so it is killed' : ' less up to one period of its probe, so it may be killed';
  const message = `${takes} and is allowed ${allowed} s${fate} again and again`;
  return { measured, finding: { rule: 'killed-while-starting', message, fix } };
}

function readNoPass(recording: Recording, subject: Subject, waited: number, allowed: number): Reading {
  const last = eventsOf(recording, 'Unhealthy', subject.name).at(-1);
  const probe = subject.gate && last?.message.startsWith('Startup') ? 'its startup probe' : endpointOf(subject);
  const waiting = `had not passed ${probe ?? ''} after ${waited} s${last ? ` (${detailOf(last.message)})` : ''}`;
  if (waited <= allowed) return { unmeasured: `${waiting}, and is allowed ${allowed} s; raise --timeout` };
  const message = `${waiting} and is allowed ${allowed} s, so it is killed again and again`;
  const fix = 'see whether the probe can pass at all (a NetworkPolicy may need --keep-labels), or raise --timeout';
  return { finding: { rule: 'killed-while-starting', message, fix } };
}

function allowancesOf(
  { gate, patched, written }: Subject,
  { startedAt = 0, passedGateAt }: Course,
): Record<'allowedStartSeconds' | 'allowedStartSecondsAsWritten', number> {
  const gateSeconds = gate && passedGateAt !== undefined ? passedGateAt - startedAt : undefined;
  return {
    allowedStartSeconds: allowedSecondsOf(patched, gateSeconds),
    allowedStartSecondsAsWritten: allowedSecondsOf(written, gateSeconds),
  };
}

function boundOf(seconds: number, subject: Subject, { copy }: Plan): Measurement['startBound'] {
  const delay = keptDelayOf(subject);
  if (delay > 0 && seconds <= delay + FIRST_TRY_SECONDS) return 'upper';
  return copy.replacedVolumes.length > 0 ? 'lower' : null;
}

/** Without "Readiness probe failed", which would be untrue of the original, and without the runtime's ids. */
function detailOf(message: string): string {
  return (
    printable(message.replace(/^\w+ probe [^:]*:\s*(rpc error: .*container process: )?/, ''), 300) ||
    'it fails with no output'
  );
}
