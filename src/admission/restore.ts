import { pathOf, type Change } from '../policy/changes.js';
import { valueAt } from '../policy/json.js';
import type { Container, Pod } from '../policy/pod.js';
import { readRecord, RECORD_ANNOTATION } from '../policy/record.js';
import type { Subject } from '../policy/subject.js';
import { SKIPPED, type Decision } from './decision.js';
import { setField, setRecord } from './operations.js';

/**
 * Applying a Pod's file again asks for the original values, and the fields that we patched are immutable. So they are
 * put back. Any other value is a real edit, and gets the API server's own error.
 */
export function restore(incoming: Subject, old: Subject): Decision {
  const containers = new Map(incoming.pod.containers.map((container) => [container.name, container]));
  const operations = readRecord(old.pod).flatMap((change) => {
    const container = change.container && containers.get(change.container.name);
    if ((change.container && !container) || !hasOriginal(incoming.pod, container, change)) return [];
    const stored = valueAt(old.object, pathOf(change, old.pod));
    if (stored === undefined) return [];
    return [setField(incoming.object, pathOf({ container, field: change.field }, incoming.pod), stored)];
  });
  if (operations.length === 0) return { ...SKIPPED, outcome: 'allowed', subject: incoming };

  // `kubectl replace` drops the record too, and the next apply needs it.
  const record = old.pod.annotations[RECORD_ANNOTATION];
  if (incoming.pod.annotations[RECORD_ANNOTATION] !== record) operations.push(setRecord(incoming.object, record));
  return { ...SKIPPED, outcome: 'restored', subject: incoming, operations };
}

function hasOriginal(pod: Pod, container: Container | undefined, { field, old }: Change): boolean {
  if (!container) return pod.gracePeriodSeconds === old;
  const value = field === 'lifecycle.preStop' ? container.preStop : valueAt(container, field.split('.'));
  return (value ?? null) === old;
}
