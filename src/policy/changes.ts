import { Fields, type JsonObject, type Path } from './json.js';
import type { Container, Pod } from './pod.js';
import { readProbe } from './probe.js';

/** Every field that probeguard ever sets. All but the last are a container's. */
export const CHANGED_FIELDS = [
  'livenessProbe.failureThreshold',
  'livenessProbe.terminationGracePeriodSeconds',
  'startupProbe',
  'startupProbe.terminationGracePeriodSeconds',
  'lifecycle.preStop',
  'terminationGracePeriodSeconds',
] as const;
export type ChangedField = (typeof CHANGED_FIELDS)[number];

export interface Edit {
  /** Absent for the Pod's own grace period. */
  container?: Container;
  field: ChangedField;
  /** Null where the field was not set. */
  old: number | null;
  new: number | JsonObject;
}

export interface Change extends Edit {
  rule: string;
}

/** Where an edit goes, from the root of the object. */
export function pathOf({ container, field }: Pick<Edit, 'container' | 'field'>, pod: Pod): Path {
  return container ? [...container.path, ...field.split('.')] : [...pod.path, 'spec', field];
}

/** Makes an edit in the view, so that later rules judge its result. The object behind the view stays as it is. */
export function applyEdit({ container, field, new: value }: Edit, pod: Pod): void {
  if (!container) {
    pod.gracePeriodSeconds = value as number;
  } else if (field === 'startupProbe') {
    container.startupProbe = readProbe(new Fields(value as JsonObject));
  } else if (field === 'lifecycle.preStop') {
    container.preStop = { sleepSeconds: (value as { sleep: { seconds: number } }).sleep.seconds };
  } else {
    const [name, key] = field.split('.') as ['livenessProbe' | 'startupProbe', string];
    container[name] &&= { ...container[name], [key]: value };
  }
}
