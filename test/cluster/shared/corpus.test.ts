import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { output, probeguard, run, withFolder } from '../../support/process.js';
import { connect } from '../support/api.js';
import * as k from '../support/kubectl.js';

const CORPUS = process.env.CLUSTER_CORPUS!;
const KINDS = [
  'Pod',
  'Deployment',
  'StatefulSet',
  'DaemonSet',
  'ReplicaSet',
  'ReplicationController',
  'Job',
  'CronJob',
];

const namespaces: Record<string, string> = {};
let post: Awaited<ReturnType<typeof connect>>;
let workloads: { file: string; object: any }[];

/** Read by kubectl, so that the comparison does not rest on our own reading of YAML. */
async function workloadsIn(folder: string) {
  const found = [];
  for (const file of readdirSync(folder).filter((name) => name.endsWith('.yaml'))) {
    const input = readFileSync(`${folder}/${file}`);
    const json = await output(run('kubectl', ['annotate', '--local', '-f', '-', 'unused-', '-o', 'json'], { input }));
    const objects = JSON.parse(`[${json.replaceAll('\n}\n{', '},{')}]`).flatMap(
      (object: any) => object.items ?? [object],
    );
    found.push(...objects.filter(({ kind }: any) => KINDS.includes(kind)).map((object: any) => ({ file, object })));
  }
  return found;
}

/** What a controller would make of a template. The accounts and classes that it names are not in this cluster. */
function podOf({ kind, apiVersion, metadata, spec }: any) {
  const template = kind === 'Pod' ? { metadata, spec } : (spec.jobTemplate?.spec ?? spec).template;
  const claims = (spec.volumeClaimTemplates ?? []).map((claim: any) => ({ name: claim.metadata.name, emptyDir: {} }));
  const volumes = (template.spec.volumes ?? []).filter(
    ({ name }: any) => !claims.some((claim: any) => claim.name === name),
  );
  const owner = {
    apiVersion,
    kind: { Deployment: 'ReplicaSet', CronJob: 'Job' }[kind as string] ?? kind,
    name: 'o',
    uid: 'o',
    controller: true,
  };
  const unknown = { serviceAccountName: undefined, serviceAccount: undefined, priorityClassName: undefined };
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      ...template.metadata,
      name: 'pod',
      namespace: undefined,
      ownerReferences: kind === 'Pod' ? [] : [owner],
    },
    // Without a token, whose volume has a random name.
    spec: {
      ...template.spec,
      ...unknown,
      automountServiceAccountToken: false,
      volumes: [...volumes, ...claims],
    },
  };
}

/** A Kustomize base leaves this to its overlay, and the API server would reject it before it asks any webhook. */
function withSelector(object: any) {
  if (object.kind !== 'Deployment' || object.spec.selector) return object;
  const labels = { app: 'base' };
  const template = { ...object.spec.template, metadata: { ...object.spec.template.metadata, labels } };
  return { ...object, spec: { ...object.spec, selector: { matchLabels: labels }, template } };
}

function create(mode: string, object: any) {
  const group = object.apiVersion === 'v1' ? '/api/v1' : `/apis/${object.apiVersion}`;
  const metadata = {
    ...object.metadata,
    namespace: undefined,
    resourceVersion: undefined,
    uid: undefined,
    managedFields: undefined,
  };
  return post(`${group}/namespaces/${namespaces[mode]}/${object.kind.toLowerCase()}s?dryRun=All`, {
    ...object,
    metadata,
  });
}

async function check(folder: string): Promise<any[]> {
  return JSON.parse((await probeguard(['check', '--format=json', '.'], { cwd: folder })).stdout).findings;
}

beforeAll(async () => {
  for (const mode of ['disabled', 'patch', 'enforce']) namespaces[mode] = await k.namespace(`corpus-${mode}`, mode);
  [post, workloads] = await Promise.all([connect(), workloadsIn(CORPUS)]);
});
afterAll(k.deleteNamespaces);

test('the corpus has the findings that the definitions give', async () => {
  expect(workloads).toHaveLength(158);
  const findings = await check(CORPUS);
  const count = (rule: string, action?: string) =>
    findings.filter((f) => f.rule === rule && f.action === (action ?? f.action)).length;
  expect([count('shared-endpoint'), count('shared-endpoint', 'warn'), count('missing-startup-probe')]).toEqual([
    28, 1, 100,
  ]);
});

test('every Pod that is accepted without the webhook is accepted with it, and a second pass changes nothing', async () => {
  let accepted = 0;
  for (const { file, object } of workloads) {
    const without = await create('disabled', podOf(object));
    if (without.status !== 201)
      console.log(`not a valid Pod even without the webhook: ${file}: ${without.body.message}`);
    if (without.status !== 201) continue;
    accepted++;
    const first = await create('patch', podOf(object));
    expect(first.status, `${file}: ${first.body.message}`).toBe(201);
    const second = await create('patch', first.body);
    expect([second.body.spec, second.body.metadata.annotations], file).toEqual([
      first.body.spec,
      first.body.metadata.annotations,
    ]);
  }
  console.log(`corpus: ${accepted} of ${workloads.length} templates are valid Pods`);
  expect(accepted).toBeGreaterThanOrEqual(150);
});

test('check and the webhook give every workload the same verdict', async () => {
  const findings = await check(CORPUS);
  const fromWebhook: string[] = [];
  for (const { file, object } of workloads) {
    const { body, warnings } = await create('enforce', object.kind === 'Pod' ? podOf(object) : withSelector(object));
    const note = (rule: string, container: string, action: string) =>
      fromWebhook.push([file, object.kind, object.metadata.name, rule, container, action].join(' '));
    for (const [, rule, container] of (body.message ?? '').matchAll(/([\w-]+): container "([^"]+)"/g))
      note(rule, container, 'deny');
    for (const warning of warnings.map((header) => JSON.parse(header.replace('299 - ', '')))) {
      const [, rule, container] = /^([\w-]+): container "([^"]+)"/.exec(warning) ?? [];
      if (rule) note(rule, container, 'warn');
      for (const [, names, patchRule] of warning.matchAll(/ for ("[^(]+) \(([\w-]+)\)/g)) {
        for (const name of JSON.parse(`[${names}]`)) note(patchRule, name, 'patch');
      }
    }
  }
  const fromCheck = findings.map((f) => [f.file, f.kind, f.name, f.rule, f.container, f.action].join(' '));
  expect(fromCheck.length).toBeGreaterThan(200);
  expect(fromWebhook.sort()).toEqual(fromCheck.sort());
});

test('after fix nothing is left to patch, and the API server accepts what it accepted before', () =>
  withFolder({}, async (folder) => {
    cpSync(CORPUS, folder, { recursive: true });
    await output(run('chmod', ['-R', 'u+w', folder]));
    await output(probeguard(['fix', '--write', folder]));
    expect(await output(probeguard(['fix', folder]))).toBe('');
    expect((await check(folder)).filter(({ action }) => action !== 'warn')).toEqual([]);

    const fixed = await workloadsIn(folder);
    expect(fixed).toHaveLength(workloads.length);
    for (const [index, { file, object }] of fixed.entries()) {
      const before = workloads[index].object;
      expect((await create('enforce', object)).status, file).toBe((await create('disabled', before)).status);
      const [untouched, admitted] = [await create('disabled', podOf(object)), await create('enforce', podOf(object))];
      expect(untouched.status, file).toBe((await create('disabled', podOf(before))).status);
      expect(admitted.body.spec, file).toEqual(untouched.body.spec);
    }
  }));
