import { Fields, type JsonObject } from './json.js';
import { readPod, type Pod } from './pod.js';

/** As `Kind.group`, the form that `patchOwners` and kubectl take. The core group has no suffix. */
export const WORKLOAD_KINDS: readonly string[] = [
  'Deployment.apps',
  'StatefulSet.apps',
  'DaemonSet.apps',
  'ReplicaSet.apps',
  'ReplicationController',
  'Rollout.argoproj.io',
];

/** An object that holds a Pod spec that the policy is about. */
export interface Subject {
  kind: string;
  groupKind: string;
  /** With `generateName` there is no name yet, so this is the prefix. */
  name: string;
  namespace: string | undefined;
  /** The object's own. For a workload they differ from its template's. */
  annotations: JsonObject;
  controller: Controller | undefined;
  pod: Pod;
  object: JsonObject;
}

export interface Controller {
  kind: string;
  groupKind: string;
  name: string;
}

function groupKindOf(apiVersion: string, kind: string): string {
  const slash = apiVersion.indexOf('/');
  return slash < 0 ? kind : `${kind}.${apiVersion.slice(0, slash)}`;
}

/**
 * Undefined for what is out of scope: other kinds, and Jobs with their Pods. A workload without a template, such as
 * a Rollout that borrows one, has no containers.
 * Throws MalformedError when a field that the policy reads has the wrong type.
 */
export function readSubject(object: JsonObject): Subject | undefined {
  const root = new Fields(object);
  const { kind, groupKind } = readKind(root);
  const isPod = groupKind === 'Pod';
  if (!isPod && !WORKLOAD_KINDS.includes(groupKind)) return undefined;
  const metadata = root.object('metadata') ?? new Fields({});
  const controller = readController(metadata);
  if (isPod && controller?.groupKind === 'Job.batch') return undefined;
  const template = isPod ? root : (root.object('spec')?.object('template') ?? new Fields({}));
  const pod = readPod(template, (isPod ? controller?.groupKind : undefined) ?? groupKind);
  return { kind, groupKind, ...readIdentity(metadata), controller, pod, object };
}

function readKind(fields: Fields): { kind: string; groupKind: string } {
  const kind = fields.string('kind') ?? '';
  return { kind, groupKind: groupKindOf(fields.string('apiVersion') ?? '', kind) };
}

function readIdentity(metadata: Fields): Pick<Subject, 'name' | 'namespace' | 'annotations'> {
  return {
    name: metadata.string('name') || (metadata.string('generateName') ?? ''),
    namespace: metadata.string('namespace') || undefined,
    annotations: metadata.object('annotations')?.raw ?? {},
  };
}

function readController(metadata: Fields): Controller | undefined {
  const owner = metadata.objects('ownerReferences').find((reference) => reference.raw.controller === true);
  return owner && { ...readKind(owner), name: owner.string('name') ?? '' };
}
