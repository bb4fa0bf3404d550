import { quote } from '../../base/text.js';
import type { Container, Pod } from './pod.js';
import { PROBE_FIELDS, type Handler, type Probe } from './probe.js';

/**
 * Why the API server will reject this Pod, as far as it concerns what we patch. Mutation comes before validation, and a
 * patch could copy the mistake into a field that the user never wrote, or hide it.
 */
export function whyInvalid(pod: Pod): string | undefined {
  const names = new Set<string>();
  for (const container of pod.containers) {
    const fault = names.has(container.name) ? 'is declared twice' : containerFault(container, pod);
    if (fault) return `container ${quote(container.name)} ${fault}`;
    names.add(container.name);
  }
  return undefined;
}

function containerFault(container: Container, pod: Pod): string | undefined {
  if (container.name === '') return 'has no name';
  const sleepSeconds = container.preStop?.sleepSeconds;
  if (sleepSeconds !== undefined && sleepSeconds > pod.gracePeriodSeconds) return 'sleeps longer than the grace period';
  const field = PROBE_FIELDS.find((name) => container[name] && !isValidProbe(container[name]));
  return field && `has an invalid ${field}`;
}

function isValidProbe(probe: Probe): boolean {
  const { initialDelaySeconds, timeoutSeconds, periodSeconds, successThreshold, failureThreshold } = probe;
  return (
    isValidHandler(probe.handler) &&
    Math.min(initialDelaySeconds, timeoutSeconds, periodSeconds, successThreshold, failureThreshold) >= 0 &&
    (probe.terminationGracePeriodSeconds ?? 1) > 0
  );
}

function isValidHandler(handler: Handler | undefined): boolean {
  if (!handler) return false;
  if (handler.type === 'exec') return handler.command.length > 0;
  return typeof handler.port === 'string' ? handler.port !== '' : handler.port >= 1 && handler.port <= 65535;
}
