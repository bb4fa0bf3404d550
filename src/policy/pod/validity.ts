import { isObject, type JsonObject, type Path } from '../../base/json.js';
import { quote } from '../../base/text.js';
import type { Hook } from './hook.js';
import type { Container, Pod } from './pod.js';
import { HANDLER_TYPES, PROBE_FIELDS, type Probe, type ProbeField } from './probe.js';

/** Something in a probe or a hook that the API server refuses. */
export interface Fault {
  /** From the container. */
  path: Path;
  /** Goes on from `its livenessProbe `. */
  what: string;
  fix: string;
}

type Flaw = [what: string, fix: string];

const HOOK_HANDLER_TYPES = ['exec', 'httpGet', 'tcpSocket', 'sleep'];
const PORT_NAME = /^(?=.{1,15}$)(?=.*[a-z])[a-z\d]+(-[a-z\d]+)*$/;
const PLACEHOLDER = /\$|\{\{|#\{|^(__.+__|<.+>|@.+@|%.+%)$/;

/** What `envsubst` or the like has yet to replace. */
export function isPlaceholder(text: string): boolean {
  return PLACEHOLDER.test(text);
}

export function isPortName(text: string): boolean {
  return PORT_NAME.test(text);
}

/**
 * Why the API server will reject this Pod, as far as it concerns what we patch. Mutation comes before validation, and a
 * patch could copy the mistake into a field that the user never wrote, or hide it.
 */
export function whyInvalid({ containers }: Pod, faults: readonly (Fault | undefined)[]): string | undefined {
  const names = new Set<string>();
  for (const { name, index } of containers) {
    const field = faults[index]?.path.at(-1);
    const reason =
      name === '' ? 'has no name' : names.has(name) ? 'is declared twice' : field && `has an invalid ${field}`;
    if (reason) return `container ${quote(name)} ${reason}`;
    names.add(name);
  }
  return undefined;
}

/** The first one. */
export function faultOf(container: Container, pod: Pod): Fault | undefined {
  for (const field of PROBE_FIELDS) {
    const flaw = container[field] && probeFlaw(container[field], field);
    if (flaw) return { path: [field], what: flaw[0], fix: flaw[1] };
  }
  for (const field of ['preStop', 'postStart'] as const) {
    const flaw = container[field] && hookFlaw(container[field], pod);
    if (flaw) return { path: ['lifecycle', field], what: flaw[0], fix: flaw[1] };
  }
  return undefined;
}

function probeFlaw(probe: Probe, field: ProbeField): Flaw | undefined {
  const { initialDelaySeconds, timeoutSeconds, periodSeconds, successThreshold, failureThreshold } = probe;
  const grace = probe.terminationGracePeriodSeconds;
  if (Math.min(initialDelaySeconds, timeoutSeconds, periodSeconds, successThreshold, failureThreshold) < 0) {
    return ['has a negative number', 'make it positive'];
  }
  if (field !== 'readinessProbe' && successThreshold !== 1) return ['has a successThreshold other than 1', 'remove it'];
  if (grace !== undefined && (grace <= 0 || field === 'readinessProbe')) {
    return [`has the terminationGracePeriodSeconds ${grace}`, 'remove it'];
  }
  return handlerFlaw(probe.raw, HANDLER_TYPES);
}

function hookFlaw({ raw, sleepSeconds = 0 }: Hook, pod: Pod): Flaw | undefined {
  if (sleepSeconds < 0) return ['has a negative sleep', 'make it positive'];
  if (sleepSeconds > Math.max(0, pod.gracePeriodSeconds)) {
    return ['sleeps longer than the grace period', 'raise terminationGracePeriodSeconds'];
  }
  return handlerFlaw(raw, HOOK_HANDLER_TYPES);
}

function handlerFlaw(holder: JsonObject, types: readonly string[]): Flaw | undefined {
  const present = types.filter((type) => holder[type] != null);
  if (present.length > 1) return [`has more than one handler (${present.join(' and ')})`, 'keep one'];
  const [type] = present;
  const handler = type && holder[type];
  if (!isObject(handler)) return ['has no handler', `give it one of ${types.join(', ')}`];
  if (type === 'sleep') return undefined;
  if (type === 'exec')
    return Array.isArray(handler.command) && handler.command.length > 0 ? undefined : ['has no command', 'give it one'];
  const { scheme } = handler;
  if (typeof scheme === 'string' && !['', 'HTTP', 'HTTPS'].includes(scheme) && !isPlaceholder(scheme)) {
    return [`has the scheme ${quote(scheme)}`, 'write HTTP or HTTPS'];
  }
  return portFlaw(handler.port, type !== 'grpc');
}

function portFlaw(port: unknown, takesName: boolean): Flaw | undefined {
  if (typeof port !== 'string') {
    return typeof port === 'number' && port >= 1 && port <= 65535
      ? undefined
      : ['has no port from 1 to 65535', 'give it one'];
  }
  if ((takesName && isPortName(port)) || isPlaceholder(port)) return undefined;
  if (/^\d+$/.test(port)) return [`has the quoted number ${quote(port)} as its port`, 'remove the quotes'];
  const fix = takesName
    ? 'use a number, or a name of at most 15 lower-case letters, digits and hyphens'
    : 'use a number';
  return [`has the port ${quote(port)}`, fix];
}
