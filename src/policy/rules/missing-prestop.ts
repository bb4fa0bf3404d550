import type { Edit } from '../patch/fields.js';
import type { Container } from '../pod/pod.js';
import type { Rule, Surroundings } from './rule.js';

/** Anything shorter says that the owner wants the Pod gone at once. */
const MIN_GRACE_SECONDS = 3;

export const missingPrestopRule: Rule<{ sleepSeconds: number }> = {
  id: 'missing-prestop',
  summary: 'A regular container with no preStop hook',
  patchSummary: 'Adds a native sleep, and as much grace period',
  defaultAction: 'patch',
  scope: 'serving',
  options: {
    sleepSeconds: {
      default: 5,
      description: 'How long SIGTERM waits for traffic to move away',
      annotation: 'probeguard/prestop-seconds',
    },
  },

  // A proxy without the sleep would stop before the application. Knative's drains by itself.
  patchesInjected: ({ name }) => name !== 'queue-proxy',

  check(container, surroundings, { sleepSeconds }) {
    if (container.preStop || surroundings.originalGraceSeconds < MIN_GRACE_SECONDS) return undefined;
    const edits = sleepEdits(container, surroundings, sleepSeconds);
    const isExact = edits.every((edit) => typeof edit.new !== 'number' || Number.isSafeInteger(edit.new));
    return {
      message: 'has no preStop hook, so it gets SIGTERM before it has left its Service and rollouts drop requests',
      fix: `add lifecycle.preStop.sleep.seconds: ${sleepSeconds} and as much terminationGracePeriodSeconds`,
      patch: isExact ? { summary: `a ${sleepSeconds} s preStop sleep`, edits } : undefined,
    };
  },
};

/** The sleep counts against the grace period, so each grace period that covers it rises by as much. */
function sleepEdits(container: Container, { pod, originalGraceSeconds }: Surroundings, seconds: number): Edit[] {
  const edits: Edit[] = [{ container, field: 'lifecycle.preStop', old: null, new: { sleep: { seconds } } }];
  for (const probe of ['livenessProbe', 'startupProbe'] as const) {
    const old = container[probe]?.terminationGracePeriodSeconds;
    if (old === undefined) continue;
    edits.push({ container, field: `${probe}.terminationGracePeriodSeconds`, old, new: old + seconds });
  }
  const needed = originalGraceSeconds + seconds;
  if (pod.gracePeriodSeconds < needed) {
    edits.push({ field: 'terminationGracePeriodSeconds', old: pod.gracePeriodSeconds, new: needed });
  }
  return edits;
}
