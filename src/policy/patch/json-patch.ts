import jsonPatch, { type AddOperation, type RemoveOperation } from 'fast-json-patch';
import { valueAt, type JsonObject, type Path } from '../../base/json.js';
import type { Workload } from '../pod/workload.js';
import { pathOf, type Change } from './fields.js';
import { RECORD_ANNOTATION } from './record.js';

/** `add` also overwrites, so there is no need for `replace`. */
export type Operation = AddOperation<unknown> | RemoveOperation;

/** The JSON Patch that makes these changes in the workload's object. */
export function operationsFor(changes: readonly Change[], { object, pod }: Workload): Operation[] {
  return changes.map((change) => {
    const path = pathOf(change, pod);
    // A number's parent exists, or was added just before.
    return typeof change.new === 'number' ? add(path, change.new) : setField(object, path, change.new);
  });
}

/** The JSON Patch that takes these changes back. */
export function operationsToWithdraw(changes: readonly Change[], { object, pod }: Workload): Operation[] {
  return changes.map((change) => {
    const path = pathOf(change, pod);
    if (change.old !== null) return add(path, change.old);
    const isAlone = Object.keys(valueAt(object, path.slice(0, -1)) as JsonObject).length === 1;
    return { op: 'remove', path: pointerTo(isAlone ? path.slice(0, -1) : path) };
  });
}

/** With no text, the record is removed. */
export function setRecord(pod: JsonObject, text: unknown): Operation {
  const path = ['metadata', 'annotations', RECORD_ANNOTATION];
  return text === undefined ? { op: 'remove', path: pointerTo(path) } : setField(pod, path, text);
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
  return { op: 'add', path: pointerTo(path), value };
}

function pointerTo(path: Path): string {
  let pointer = '';
  for (const key of path) pointer += `/${typeof key === 'number' ? key : jsonPatch.escapePathComponent(key)}`;
  return pointer;
}
