import jsonPatch, { type AddOperation } from 'fast-json-patch';
import { pathOf, type Change } from '../policy/changes.js';
import { valueAt, type JsonObject, type Path } from '../policy/json.js';
import { RECORD_ANNOTATION } from '../policy/record.js';
import type { Subject } from '../policy/subject.js';

/** `add` also overwrites, so it is the only operation that we need. */
export type Operation = AddOperation<unknown>;

/** The JSON Patch that makes these changes in the subject's object. */
export function operationsFor(changes: readonly Change[], { object, pod }: Subject): Operation[] {
  return changes.map((change) => {
    const path = pathOf(change, pod);
    // Only `lifecycle` can be missing: a probe is changed only where it exists, or was added just before.
    return change.field === 'lifecycle.preStop' ? setField(object, path, change.new) : add(path, change.new);
  });
}

export function setRecord(pod: JsonObject, text: unknown): Operation {
  return setField(pod, ['metadata', 'annotations', RECORD_ANNOTATION], text);
}

/** `add` fails where a parent is missing, so the first missing parent is added whole. */
export function setField(object: JsonObject, path: Path, value: unknown): Operation {
  const parent = path.slice(0, -1);
  if (valueAt(object, parent) !== undefined) return add(path, value);
  return setField(object, parent, { [String(path.at(-1))]: value });
}

/** Applies a patch in place, and throws where the API server would. */
export function applyOperations(object: JsonObject, operations: Operation[]): void {
  jsonPatch.applyPatch(object, operations, true);
}

function add(path: Path, value: unknown): Operation {
  return { op: 'add', path: path.map((key) => `/${jsonPatch.escapePathComponent(String(key))}`).join(''), value };
}
