import { HELPER } from '../copy/helper.js';
import { tenths, type Reading } from '../outcome.js';
import { endpointOf, type Subject } from '../plan/subject.js';
import { courseOf, describeExit, type Course, type Recording } from './recording.js';

/** Why a cut could show nothing about this container's liveness probe. */
export function whyUncuttable({ flaw, probe }: Subject): string | undefined {
  const handler = probe?.handler;
  const isElsewhere = handler && 'host' in handler && handler.host !== '';
  return flaw ?? (isElsewhere ? 'has a liveness probe that sets `host`, so the copy is not what it asks' : undefined);
}

export function readDependency(recording: Recording, subject: Subject): Reading {
  const course = courseOf(recording, subject.name);
  const { cut } = recording;
  const obstacle = whyUncuttable(subject);
  if (obstacle) return { unmeasured: obstacle };
  if (!cut || !isReadyAt(course, cut.from))
    return { unmeasured: 'did not pass its liveness probe even with a network' };
  const changes = course.changes.filter(({ at }) => at > cut.from && at <= cut.to);
  const cutSeconds = tenths(cut.to - cut.from);
  if (course.exit && course.exit.at <= cut.to) {
    return {
      unmeasured: `${describeExit(course.exit)} during the cut, so an outage may restart it whatever its probe says`,
    };
  }
  const [failure, relapse] = changes;
  if (!failure) return { measured: { cutSeconds } };
  if (relapse)
    return { unmeasured: 'failed its liveness probe and passed it again during the cut, so the cause is open' };

  const recovery = course.changes.find(({ at, isReady }) => isReady && at > cut.to && at <= cut.watchedUntil);
  const failedAfter = tenths(failure.at - cut.from);
  const recoveredAfter = recovery ? tenths(recovery.at - cut.to) : null;
  const after = recovery ? '' : ` and still failed ${Math.round(cut.watchedUntil - cut.to)} s after it was back`;
  return {
    measured: { cutSeconds, livenessFailedAfterSeconds: failedAfter, livenessRecoveredAfterSeconds: recoveredAfter },
    finding: {
      rule: 'liveness-needs-network',
      message: `failed ${endpointOf(subject) ?? ''} when it lost the network${after}, so a dependency's outage restarts every replica`,
      fix: 'give liveness an endpoint that calls nothing, and check dependencies in readiness',
    },
  };
}

/** Why the cut shows nothing about any container. */
export function whyCutIsVoid(recording: Recording): string | undefined {
  const { cut, cutProblem } = recording;
  if (cutProblem !== undefined || !cut) return cutProblem;
  const control = courseOf(recording, HELPER);
  const hasHeld = isReadyAt(control, cut.from) && control.changes.every(({ at }) => at <= cut.from || at > cut.to);
  return hasHeld ? undefined : "the control failed: the kubelet could not reach the helper's own probe during the cut";
}

function isReadyAt({ changes }: Course, time: number): boolean {
  return changes.findLast(({ at }) => at <= time)?.isReady === true;
}
