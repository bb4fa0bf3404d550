import { describeEndpoint, sharedEndpoint } from '../pod/endpoint.js';
import type { Container } from '../pod/pod.js';
import { MAX_THRESHOLD, windowOf, type Probe } from '../pod/probe.js';
import type { Patch, Rule } from './rule.js';

export const sharedEndpointRule: Rule<{ patientSeconds: number; allowPatient: boolean }> = {
  id: 'shared-endpoint',
  summary: 'Liveness and readiness reach one endpoint',
  patchSummary: 'Raises liveness `failureThreshold` until it is patient',
  defaultAction: 'deny',
  scope: 'probes',
  field: 'livenessProbe',
  options: {
    patientSeconds: { default: 120, description: 'The shortest liveness window that counts as patient' },
    allowPatient: { default: true, description: 'Whether a shared endpoint with patient liveness only warns' },
  },

  check(container, { pod }, { patientSeconds, allowPatient }) {
    const { livenessProbe: liveness, readinessProbe: readiness } = container;
    const endpoint = sharedEndpoint(container, pod);
    if (!endpoint || !liveness || !readiness) return undefined;

    const uses = `uses ${describeEndpoint(endpoint)} for liveness and readiness`;
    const fix = 'give liveness its own endpoint';
    const patientWindow = Math.max(patientSeconds, windowOf(readiness) + 1);
    if (windowOf(liveness) >= patientWindow) {
      const message = `${uses}, so a dependency that is down for ${windowOf(liveness)} s restarts every replica`;
      return { message, fix, atMost: allowPatient ? 'warn' : 'deny' };
    }
    const threshold = Math.ceil(patientWindow / liveness.periodSeconds);
    return {
      message: `${uses}, so a slow dependency restarts every replica`,
      fix: allowPatient ? `${fix}, or raise its failureThreshold to ${threshold}` : fix,
      patch: threshold <= MAX_THRESHOLD ? raiseThreshold(container, liveness, threshold) : undefined,
    };
  },
};

function raiseThreshold(container: Container, liveness: Probe, threshold: number): Patch {
  return {
    summary: `liveness failureThreshold ${threshold}`,
    edits: [{ container, field: 'livenessProbe.failureThreshold', old: liveness.failureThreshold, new: threshold }],
  };
}
