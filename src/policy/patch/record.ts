import { isObject, parseOrUndefined, valueAt, type JsonObject } from '../../base/json.js';
import { copyOf, type Pod } from '../pod/pod.js';
import { readField, targetOf, writeField, type Change, type Value } from './fields.js';

export const RECORD_ANNOTATION = 'probeguard/patched';

/** The API server's limit for all of an object's annotations together. */
export const MAX_ANNOTATIONS_BYTES = 256 * 1024;

interface StoredChange {
  rule: string;
  container?: string;
  field: string;
  old: number | null;
  new: number | JsonObject;
}

/** What the record says of this Pod's containers, true or not. */
export function readClaims(pod: Pod): Change[] {
  const text = pod.annotations[RECORD_ANNOTATION];
  const stored = typeof text === 'string' && text.length <= MAX_ANNOTATIONS_BYTES && parseOrUndefined(text);
  if (!Array.isArray(stored)) return [];
  const containers = new Map(pod.containers.map((container) => [container.name, container]));
  return stored.filter(isStoredChange).flatMap(({ rule, container: name, field, old, new: value }) => {
    const container = name === undefined ? undefined : containers.get(name);
    const target = container || name === undefined ? targetOf(container, field) : undefined;
    return target ? [{ rule, ...target, old, new: value }] : [];
  });
}

/** The recorded changes that the spec really shows. Users copy the annotation around, so the rest is ignored. */
export function readRecord(pod: Pod, claims = readClaims(pod)): Change[] {
  if (claims.length === 0) return [];
  const shown = claims.filter((claim) => isAsRecorded(readField(claim, pod), claim.new));
  const longestSleep = longestSleepIn(shown);
  // A longer hook or grace period is ours only together with the sleep that it makes room for.
  return shown.filter((claim) => {
    if (!claim.container) return longestSleep > 0 && claim.old === pod.gracePeriodSeconds - longestSleep;
    return !isLengthenedHook(claim) || (longestSleep > 0 && delayOf(claim) === longestSleep);
  });
}

export function isLengthenedHook({ field }: Change): boolean {
  return field.startsWith('lifecycle.preStop.');
}

/** By how many seconds a recorded change puts off a container's stop. 0 unless it is about a hook. */
export function delayOf(change: Change): number {
  if (isLengthenedHook(change)) return Math.round(Number(change.new) - Number(change.old));
  return change.field === 'lifecycle.preStop' ? Number(valueAt(change.new, ['sleep', 'seconds'])) || 0 : 0;
}

/** The annotation's text, for changes that `patched` shows. A field that changed twice keeps its first old value. */
export function writeRecord(changes: readonly Change[], patched: Pod): string {
  const byField = new Map<string, object & Pick<StoredChange, 'old'>>();
  for (const change of changes) {
    const { rule, container, field } = change;
    const key = `${field} ${container?.name ?? ''}`;
    const old = byField.get(key)?.old ?? change.old;
    const entry = { rule, container: container?.name, field, old, new: readField(change, patched) };
    byField.set(key, entry);
  }
  return JSON.stringify([...byField.values()]);
}

/** The Pod without the changes that its record names. */
export function asWritten(patched: Pod): Pod {
  const pod = copyOf(patched);
  for (const change of readRecord(pod).reverse()) writeField(change, pod, change.old);
  return pod;
}

/** Of the sleeps that were added. */
export function longestSleepIn(changes: readonly Change[]): number {
  return changes.reduce((longest, change) => Math.max(longest, isLengthenedHook(change) ? 0 : delayOf(change)), 0);
}

function isStoredChange(entry: unknown): entry is StoredChange {
  if (!isObject(entry) || typeof entry.rule !== 'string' || typeof entry.field !== 'string') return false;
  // A number is only ever raised, and a probe or a hook only ever added.
  if (typeof entry.new !== 'number') return entry.old === null && isObject(entry.new);
  return typeof entry.old === 'number' && entry.old >= 0 && entry.old < entry.new;
}

function isAsRecorded(actual: Value | undefined, recorded: unknown): boolean {
  if (!isObject(actual)) return typeof actual === 'number' && actual === recorded;
  return Object.entries(actual).every(([key, child]) => isAsRecorded(child as Value, valueAt(recorded, [key])));
}
