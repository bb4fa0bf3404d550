import { CHANGED_FIELDS, type Change, type ChangedField } from './changes.js';
import { isObject, parseOrUndefined, valueAt, type JsonObject } from './json.js';
import type { Container, Pod } from './pod.js';

export const RECORD_ANNOTATION = 'probeguard/patched';

/** The API server's limit for all of an object's annotations together. */
export const MAX_ANNOTATIONS_BYTES = 256 * 1024;

interface StoredChange {
  rule: string;
  container?: string;
  field: ChangedField;
  old: number | null;
  new: number | JsonObject;
}

/** The recorded changes that the spec really shows. Users copy the annotation around, so the rest is ignored. */
export function readRecord(pod: Pod): Change[] {
  const text = pod.annotations[RECORD_ANNOTATION];
  const stored = typeof text === 'string' && text.length <= MAX_ANNOTATIONS_BYTES && parseOrUndefined(text);
  if (!Array.isArray(stored)) return [];
  const containers = new Map(pod.containers.map((container) => [container.name, container]));
  const changes = stored.filter(isStoredChange).flatMap(({ rule, container: name, field, old, new: value }) => {
    const container = name === undefined ? undefined : containers.get(name);
    const change: Change = { rule, container, field, old, new: value };
    return (container ? showsChange(container, change) : name === undefined) ? [change] : [];
  });
  const longestSleep = changes.reduce((longest, change) => Math.max(longest, addedSleepOf(change)), 0);
  // A raised grace period is ours only together with the sleep that it pays for.
  const showsGrace = ({ field, old, new: value }: Change): boolean =>
    field === 'terminationGracePeriodSeconds' &&
    value === pod.gracePeriodSeconds &&
    longestSleep > 0 &&
    old === value - longestSleep;
  return changes.filter((change) => change.container ?? showsGrace(change));
}

/** The annotation's text. A field that changed twice keeps its first old value. */
export function writeRecord(changes: readonly Change[]): string {
  const byField = new Map<string, StoredChange>();
  for (const { rule, container, field, old, new: value } of changes) {
    const key = `${field} ${container?.name ?? ''}`;
    const recorded = field === 'startupProbe' ? timingOf(value) : value;
    byField.set(key, { rule, container: container?.name, field, old: byField.get(key)?.old ?? old, new: recorded });
  }
  return JSON.stringify([...byField.values()]);
}

/** Annotations end up in logs and metrics, and a handler can hold a secret. Istio also rewrites it after us. */
function timingOf(probe: unknown): JsonObject {
  return { periodSeconds: valueAt(probe, ['periodSeconds']), failureThreshold: valueAt(probe, ['failureThreshold']) };
}

function addedSleepOf({ container, field }: Change): number {
  return field === 'lifecycle.preStop' ? (container?.preStop?.sleepSeconds ?? 0) : 0;
}

function isStoredChange(entry: unknown): entry is StoredChange {
  return (
    isObject(entry) &&
    typeof entry.rule === 'string' &&
    CHANGED_FIELDS.includes(entry.field as ChangedField) &&
    (entry.old === null || typeof entry.old === 'number') &&
    (typeof entry.new === 'number' || isSmallObject(entry.new))
  );
}

/** What we record is at most two levels deep, and it is written out again. */
function isSmallObject(value: unknown, levels = 2): boolean {
  if (!isObject(value) || levels === 0) return false;
  return Object.values(value).every((child) => typeof child === 'number' || isSmallObject(child, levels - 1));
}

function showsChange(container: Container, { field, new: value }: Change): boolean {
  if (field === 'startupProbe') {
    const probe = container.startupProbe;
    const { periodSeconds, failureThreshold } = timingOf(value);
    return probe !== undefined && probe.periodSeconds === periodSeconds && probe.failureThreshold === failureThreshold;
  }
  if (field === 'lifecycle.preStop') {
    const seconds = container.preStop?.sleepSeconds;
    return seconds !== undefined && seconds === valueAt(value, ['sleep', 'seconds']);
  }
  return valueAt(container, field.split('.')) === value;
}
