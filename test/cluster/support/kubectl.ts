import { randomBytes } from 'node:crypto';
import { expect } from 'vitest';
import { eventually, output, run } from '../../support/process.js';
import { call, read } from './api.js';

if (!process.env.CLUSTER_IMAGE) throw new Error('run this through npm, which sets up the cluster to use');

/** The image under test. It has Node and no shell, so it also runs the tests' own programs. */
export const IMAGE = process.env.CLUSTER_IMAGE;

const TEST_LABEL = 'probeguard-test';

/** `command` is split at spaces. */
export const kubectl = (command: string, input?: unknown) =>
  run('kubectl', command.split(' '), { input: typeof input === 'string' ? input : JSON.stringify(input) });

export const must = (command: string, input?: unknown) => output(kubectl(command, input));
export const get = async (what: string) => JSON.parse(await must(`get ${what} -o json`));
export const listOf = (...items: unknown[]) => ({ apiVersion: 'v1', kind: 'List', items });

export const apply = (namespace: string, object: unknown, flags = '') =>
  kubectl(`apply -n ${namespace} -f - ${flags}`.trim(), object);
export const mustApply = (namespace: string, ...objects: unknown[]) => output(apply(namespace, listOf(...objects)));
export const dryRun = (namespace: string, object: unknown) =>
  kubectl(`create -n ${namespace} -f - --dry-run=server -o json`, object);

export function mergePatch(what: string, patch: unknown) {
  return output(run('kubectl', ['patch', ...what.split(' '), '--type=merge', '-p', JSON.stringify(patch)]));
}

/** This file's own: others run beside it. */
const namespaceNames: string[] = [];

export function namespaceObject(prefix: string, labels = {}, name = `${prefix}-${randomBytes(3).toString('hex')}`) {
  namespaceNames.push(name);
  return { apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels: { [TEST_LABEL]: 'true', ...labels } } };
}

/** A new namespace that is ready for Pods. */
export async function namespace(prefix: string, mode?: string, labels = {}): Promise<string> {
  const object = namespaceObject(prefix, { 'probeguard/mode': mode, ...labels });
  await call('POST', '/api/v1/namespaces', object);
  await eventually(() => read(`/api/v1/namespaces/${object.metadata.name}/serviceaccounts/default`));
  return object.metadata.name;
}

/** Also ends their Pods at once, which would otherwise take CPU from the next file's tests. */
export async function deleteNamespaces() {
  const names = namespaceNames.splice(0);
  if (names.length > 0) await must(`delete namespaces ${names.join(' ')} --wait=false --ignore-not-found`);
  for (const name of names) await call('DELETE', `/api/v1/namespaces/${name}/pods?gracePeriodSeconds=1`);
}

/** The Pods that are not being deleted. */
export async function podsOf(namespace: string, selector: string): Promise<any[]> {
  const { items } = await read(`/api/v1/namespaces/${namespace}/pods?labelSelector=${encodeURIComponent(selector)}`);
  return items.filter(({ metadata }: any) => !metadata.deletionTimestamp);
}

export const isReady = (pod: any) =>
  pod.status.conditions?.some(({ type, status }: any) => type === 'Ready' && status === 'True') ?? false;
export const restartsOf = (pod: any) => pod.status.containerStatuses?.[0].restartCount ?? 0;

export function readyPods(namespace: string, selector: string, count = 1) {
  return eventually(async () => {
    const pods = await podsOf(namespace, selector);
    expect(pods.map(isReady)).toEqual(Array(count).fill(true));
    return pods;
  }, 120);
}

/** A GET of a Pod's port, through the API server. */
export const askPod = (pod: any, port: number, path: string) =>
  call('GET', `/api/v1/namespaces/${pod.metadata.namespace}/pods/${pod.metadata.name}:${port}/proxy${path}`);

/** Of a Pod that runs the image under test. `VmRSS` is its resident memory now, and `VmHWM` its peak. */
export async function memoryMiB({ metadata }: any, field: 'VmRSS' | 'VmHWM') {
  const read = 'process.stdout.write(fs.readFileSync("/proc/1/status"))';
  const status = await must(`exec -n ${metadata.namespace} ${metadata.name} -- node -e ${read}`);
  return Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)![1]) / 1024;
}
