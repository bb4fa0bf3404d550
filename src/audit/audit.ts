import { MalformedError, valueAt, type JsonObject } from '../base/json.js';
import type { KubeApi } from '../cluster/api.js';
import { hasStatus } from '../cluster/errors.js';
import { isServed, listAll, pathTo, PODS } from '../cluster/list.js';
import { isMode, MIRROR_ANNOTATION, MODE_LABEL, readWorkload, WORKLOAD_KINDS, type Mode } from '../policy/index.js';
import type { WorkloadResult } from '../results/result.js';
import { expiringInPolicy } from './expiry.js';
import type { Setup } from './installed-policy.js';
import { Inventory } from './inventory.js';

export interface AuditOptions {
  setup: Setup;
  /** Absent for all of them. */
  namespace?: string;
  today: string;
  onProgress(resource: string, count: number): void;
}

export interface Audit {
  results: WorkloadResult[];
  /** The namespaces that the webhook leaves alone, and so the audit too. */
  skipped: string[];
  /** What could not be read, such as for a missing permission. The results are then incomplete. */
  gaps: string[];
}

/** Pods come last, when their owners are known. */
const COLLECTIONS = [...WORKLOAD_KINDS, { ...PODS, isOptional: false }];

/** Judges all that runs as `enforce` would, whatever the mode is today. It only reads. */
export async function audit(api: KubeApi, options: AuditOptions): Promise<Audit> {
  const { setup, today } = options;
  const gaps: string[] = [];
  const tolerate = (error: unknown): void => {
    if (!hasStatus(error, 403)) throw error;
    gaps.push(`a permission is missing: ${error.message}`);
  };
  const labelled = new Map<string, Mode>();
  await readModeLabels(api, options.namespace, labelled).catch(tolerate);

  const inventory = new Inventory();
  const skipped = new Set(setup.excludedNamespaces.filter((name) => name === options.namespace));
  const add = (object: JsonObject): void => {
    const workload = isRunning(object) ? readWorkload(object) : undefined;
    const namespace = workload?.namespace;
    if (!workload || !namespace) return;
    const context = { policy: setup.policy, mode: 'enforce', namespace, today } as const;
    if (setup.excludedNamespaces.includes(namespace) || labelled.get(namespace) === 'disabled') skipped.add(namespace);
    else if (workload.kind === 'Pod') inventory.addPod(workload, context);
    else inventory.addWorkload(workload, context);
  };
  for (const collection of COLLECTIONS) {
    if (collection.isOptional && !(await isServed(api, collection))) continue;
    const { resource } = collection;
    const path = pathTo(collection, options.namespace);
    await addEach(listAll(api, path), add, gaps, (count) => options.onProgress(resource, count)).catch(tolerate);
  }

  const results = inventory.results((namespace) => precondition(setup, labelled.get(namespace) ?? setup.policy.mode));
  return { results: [...results, ...expiringInPolicy(setup.policy, today)], skipped: [...skipped].sort(), gaps };
}

async function addEach(
  objects: AsyncIterable<JsonObject>,
  add: (object: JsonObject) => void,
  gaps: string[],
  onProgress: (count: number) => void,
): Promise<void> {
  let count = 0;
  for await (const object of objects) {
    try {
      add(object);
    } catch (error) {
      // Only a custom resource can be stored with a field of the wrong type.
      if (!(error instanceof MalformedError)) throw error;
      const { namespace, name } = object.metadata as { namespace: string; name: string };
      gaps.push(`${object.kind as string} ${namespace}/${name}: ${error.message}`);
    }
    if (++count % 100 === 1) onProgress(count);
  }
}

async function readModeLabels(api: KubeApi, only: string | undefined, modes: Map<string, Mode>): Promise<void> {
  // Reading the one namespace also turns a mistyped name into an error, where its lists would only be empty.
  const namespaces = only
    ? [await api.get<JsonObject>(`/api/v1/namespaces/${only}`)]
    : listAll(api, '/api/v1/namespaces');
  for await (const namespace of namespaces) {
    const mode = valueAt(namespace, ['metadata', 'labels', MODE_LABEL]);
    if (isMode(mode)) modes.set(valueAt(namespace, ['metadata', 'name']) as string, mode);
  }
}

function isRunning(object: JsonObject): boolean {
  const phase = valueAt(object, ['status', 'phase']);
  const isMirror = valueAt(object, ['metadata', 'annotations', MIRROR_ANNOTATION]) !== undefined;
  const isGoing = valueAt(object, ['metadata', 'deletionTimestamp']) !== undefined;
  return !isMirror && !isGoing && phase !== 'Succeeded' && phase !== 'Failed';
}

function precondition({ isInstalled }: Setup, mode: Mode): string {
  if (isInstalled === false) return 'once probeguard is installed, ';
  return mode === 'enforce' || mode === 'patch' ? '' : 'once this namespace is in mode patch or enforce, ';
}
