import type { JsonObject } from '../../base/json.js';
import { sharedEndpoint, unresolvedPortName } from '../pod/endpoint.js';
import type { Container, Pod } from '../pod/pod.js';
import { MAX_THRESHOLD, windowOf, type Probe } from '../pod/probe.js';
import type { Problem, Rule } from './rule.js';

/** Readiness waits for the startup probe, so every second of its period can delay a fast starter. */
const POLL_SECONDS = 2;
const NOT_COPIED = ['initialDelaySeconds', 'periodSeconds', 'successThreshold', 'failureThreshold'];

export const missingStartupProbeRule: Rule<{ budgetSeconds: number; require: string }> = {
  id: 'missing-startup-probe',
  summary: 'A liveness probe and no startup probe',
  patchSummary: 'Derives a startup probe from the liveness probe',
  defaultAction: 'patch',
  scope: 'probes',
  field: 'livenessProbe',
  options: {
    budgetSeconds: {
      default: 300,
      description: 'How long the added probe lets a container take to start',
      annotation: 'probeguard/startup-seconds',
    },
    require: {
      default: 'with-liveness',
      choices: ['with-liveness', 'always'],
      description: '`always` also reports containers without liveness, with no patch',
    },
  },

  check(container, { pod }, { budgetSeconds, require }) {
    if (container.startupProbe) return undefined;
    if (container.livenessProbe) return killedBySlowStart(container, container.livenessProbe, pod, budgetSeconds);
    if (require !== 'always' || pod.runsOnce) return undefined;
    return { message: 'has no startup probe, so a start that hangs is never restarted', fix: 'add a startupProbe' };
  },
};

function killedBySlowStart(container: Container, liveness: Probe, pod: Pod, budgetSeconds: number): Problem {
  const allowance = liveness.initialDelaySeconds + windowOf(liveness);
  const message = `has liveness and no startup probe, so a start slower than ${allowance} s is killed again and again`;
  const hazard = whyUnsafe(container, liveness, pod);
  if (hazard) return { message, fix: `add a startupProbe yourself (${hazard})` };

  const periodSeconds = pollPeriod(container, liveness);
  const failureThreshold = Math.min(Math.ceil(Math.max(budgetSeconds, allowance) / periodSeconds), MAX_THRESHOLD);
  const probe = { ...handlerOf(liveness), periodSeconds, failureThreshold };
  return {
    message,
    fix: 'add a startupProbe with the same handler',
    patch: {
      summary: `a ${failureThreshold * periodSeconds} s startup probe`,
      edits: [{ container, field: 'startupProbe', old: null, new: probe }],
    },
  };
}

function whyUnsafe(container: Container, liveness: Probe, pod: Pod): string | undefined {
  if (unresolvedPortName(liveness, container) !== undefined) return 'a copy would never pass: its port is unknown';
  if (!Number.isSafeInteger(liveness.terminationGracePeriodSeconds ?? 0))
    return 'its grace period is too large to copy';
  if (container.isSidecar) return 'on a sidecar it holds back the other containers';
  const mayNeedQuorum =
    pod.workloadKind === 'StatefulSet.apps' && liveness.handler?.type === 'exec' && !sharedEndpoint(container, pod);
  return mayNeedQuorum ? 'the liveness command may need a quorum, which needs readiness first' : undefined;
}

/** An exec probe may start a JVM each time, so it runs no more often than its owner already runs one. */
function pollPeriod({ readinessProbe }: Container, liveness: Probe): number {
  if (liveness.handler?.type !== 'exec') return POLL_SECONDS;
  return Math.min(liveness.periodSeconds, readinessProbe?.periodSeconds ?? Infinity);
}

/** Everything but the schedule: the handler with keys that we don't know, its timeout and its own grace period. */
function handlerOf(liveness: Probe): JsonObject {
  return Object.fromEntries(Object.entries(liveness.raw).filter(([key]) => !NOT_COPIED.includes(key)));
}
