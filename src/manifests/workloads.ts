import { isObject, MalformedError, valueAt, type JsonObject, type Path } from '../base/json.js';
import { quote } from '../base/text.js';
import { readWorkload, WORKLOAD_KINDS, type Workload } from '../policy/index.js';
import { readDocuments, UNRENDERED, type YamlDocument } from './documents.js';
import { InputError } from './input-error.js';
import { lineOf } from './locate.js';
import type { Source } from './sources.js';

/** A Pod or a workload, with its place in a file. */
export interface Manifest {
  workload: Workload;
  file: string;
  document: YamlDocument;
  /** From the root of the document: empty, unless the object is an item of a List. */
  path: Path;
}

const KINDS_IN_SCOPE = ['Pod', ...WORKLOAD_KINDS.map(({ kind }) => kind)];

/** Every Kubernetes object of a file in turn, as undefined where the policy is not about it. */
export function* readManifests(source: Source): Generator<Manifest | undefined> {
  for (const document of readDocuments(source)) yield* manifestsIn(document, source.file);
}

export function* manifestsIn(document: YamlDocument, file: string): Generator<Manifest | undefined> {
  for (const { object, path } of objectsIn(document.value, [])) {
    const fail = (message: string, at: Path): InputError =>
      new InputError(message, file, lineOf(document, [...path, ...at]));
    const workload = workloadOf(object, fail);
    // The webhook leaves a ReplicaSet to the Deployment that controls it.
    yield workload && (workload.kind === 'Pod' || !workload.controller)
      ? { workload, file, document, path }
      : undefined;
  }
}

/**
 * Whether it is only a part of a workload, to be merged into another. Its base may have a hook or a long grace period,
 * which a patch here would overwrite. A base can lack its selector too, but then it has ports or probes.
 */
export function isFragment({ kind, object, pod }: Workload): boolean {
  if (pod.containers.some(({ image }) => image === '')) return true;
  const needsSelector = kind !== 'Pod' && kind !== 'ReplicationController';
  const isBare = pod.containers.every(({ ports, livenessProbe }) => ports.length === 0 && !livenessProbe);
  return needsSelector && isBare && valueAt(object, ['spec', 'selector']) === undefined;
}

export function lineIn({ document, path }: Manifest, at: Path): number {
  return lineOf(document, [...path, ...at]);
}

function* objectsIn(value: unknown, path: Path): Generator<{ object: JsonObject; path: Path }> {
  if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) yield* objectsIn(item, [...path, index]);
  } else if (isObject(value) && typeof value.kind === 'string') {
    if (!value.kind.endsWith('List') || !('items' in value)) yield { object: value, path };
    else for (const item of objectsIn(itemsOf(value, value.kind), [...path, 'items'])) yield item;
  }
}

/** In a typed list, such as the API's PodList, the items don't repeat their type. */
function itemsOf({ apiVersion, items }: JsonObject, listKind: string): unknown[] {
  const kind = listKind.slice(0, -'List'.length);
  if (!Array.isArray(items)) return [];
  return items.map((item: unknown) => (kind && isObject(item) ? { apiVersion, kind, ...item } : item));
}

function workloadOf(object: JsonObject, fail: (message: string, at: Path) => InputError): Workload | undefined {
  if (!KINDS_IN_SCOPE.includes(object.kind as string)) return undefined;
  if (object.apiVersion == null) throw fail(`this ${object.kind as string} has no apiVersion`, ['kind']);
  try {
    const workload = readWorkload(object);
    // A custom resource's group has a dot, and may use the same kind for something else.
    const apiVersion = object.apiVersion as string;
    if (!workload && object.kind !== 'Pod' && !apiVersion.includes('.')) {
      throw fail(`Kubernetes has no ${object.kind as string} in the apiVersion ${quote(apiVersion)}`, ['apiVersion']);
    }
    // A template whose actions are all in quotes is valid YAML.
    if (workload?.name.includes('{{')) throw fail(UNRENDERED, ['metadata', 'name']);
    const templated = workload?.pod.containers.find(({ image }) => image.includes('{{'));
    if (templated) throw fail(UNRENDERED, [...templated.path, 'image']);
    return workload;
  } catch (error) {
    throw error instanceof MalformedError ? fail(error.message, error.path) : error;
  }
}
