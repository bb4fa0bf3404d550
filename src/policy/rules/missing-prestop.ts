import type { Edit } from '../patch/fields.js';
import { sleepOf } from '../pod/hook.js';
import { isInjectionPlaceholder } from '../pod/istio.js';
import { loadBalancerOf } from '../pod/load-balancers.js';
import type { Container } from '../pod/pod.js';
import type { Rule, Surroundings } from './rule.js';

/** Anything shorter says that the owner wants the Pod gone at once. */
const MIN_GRACE_SECONDS = 3;

type Settings = Record<'sleepSeconds', number> & Record<'sizeToLoadBalancer', boolean>;

export const missingPrestopRule: Rule<Settings> = {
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
    sizeToLoadBalancer: {
      default: false,
      description: "Whether a cloud load balancer's readiness gate lengthens the sleep to 120 s",
    },
  },

  // A proxy without the sleep would stop before the application. Knative's drains by itself.
  patchesInjected: (container, pod) => container.name !== 'queue-proxy' && !isInjectionPlaceholder(container, pod),

  check(container, surroundings, settings) {
    if (container.preStop || surroundings.originalGraceSeconds < MIN_GRACE_SECONDS) return undefined;
    const sleepSeconds = secondsFor(container, surroundings, settings);
    const isDropped = surroundings.withdrawn.some(({ field }) => field === 'lifecycle.preStop');
    const edits = sleepEdits(container, surroundings, sleepSeconds);
    const isExact = edits.every((edit) => typeof edit.new !== 'number' || Number.isSafeInteger(edit.new));
    return {
      message: 'has no preStop hook, so it gets SIGTERM before it has left its Service and rollouts drop requests',
      fix: `add lifecycle.preStop.sleep.seconds: ${sleepSeconds} and as much terminationGracePeriodSeconds`,
      patch: isExact && !isDropped ? { summary: `a ${sleepSeconds} s preStop sleep`, edits } : undefined,
    };
  },
};

function secondsFor(
  container: Container,
  surroundings: Surroundings,
  { sleepSeconds, sizeToLoadBalancer }: Settings,
): number {
  const { pod, mainContainer, originalGraceSeconds, annotated } = surroundings;
  const isSized = sizeToLoadBalancer && annotated[missingPrestopRule.id] === undefined;
  const forBalancer = isSized ? loadBalancerOf(pod)?.safeSeconds : undefined;
  // The main container may need a proxy beside it for as long as it sleeps.
  const mainSleep = container === mainContainer ? undefined : sleepOf(mainContainer?.preStop)?.sureSeconds;
  return Math.max(sleepSeconds, forBalancer ?? 0, Math.min(Math.ceil(mainSleep ?? 0), originalGraceSeconds));
}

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
