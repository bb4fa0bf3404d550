import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { connectWithFiles } from '../../../src/cluster/connect.js';
import { listAll } from '../../../src/cluster/list.js';
import { pod, sharedEndpoint, slowStarter } from '../../support/objects.js';
import { eventually, output, probeguard, run } from '../../support/process.js';
import * as k from '../support/kubectl.js';
import * as release from '../support/release.js';

beforeAll(() => release.install());
afterAll(release.cleanUp);

const auditLog = () =>
  readFileSync(`${process.env.KUBE_LAB}/log/audit.log`, 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

test('each decision is in the audit log, and `probeguard audit` only reads', async () => {
  await k.must('create -f -', k.namespaceObject('', {}, 'audited'));
  await eventually(() => output(k.dryRun('audited', pod(slowStarter(), { name: 'repaired' }))));
  await k.dryRun('audited', pod(sharedEndpoint(), { name: 'refused' }));
  await output(probeguard(['audit', '-n', 'audited']));

  await eventually(() => {
    const annotationsOf = (name: string) => auditLog().findLast(({ objectRef }) => objectRef.name === name).annotations;
    expect(annotationsOf('repaired')).toMatchObject({
      'enforce.mutate.probeguard/mode': 'enforce',
      'enforce.mutate.probeguard/patched': 'missing-startup-probe:app=patch, missing-prestop:app=patch',
      'enforce.validate.probeguard/allowed': 'no findings',
    });
    expect(annotationsOf('refused')).toMatchObject({
      'enforce.validate.probeguard/refused': 'shared-endpoint:app=deny',
    });
  }, 5);
  const verbs = auditLog()
    .filter(({ userAgent }) => userAgent === 'probeguard')
    .map(({ verb }) => verb);
  expect(new Set(verbs)).toEqual(new Set(['get', 'list']));
});

test('a list survives a page token that has expired', async () => {
  // Events, because the API server keeps no cache of them that could still serve the old token.
  const ns = await k.namespace('pages');
  const names = ['a', 'b', 'c', 'd', 'e'];
  await k.must(
    `create -n ${ns} -f -`,
    k.listOf(
      ...names.map((name) => ({
        apiVersion: 'v1',
        kind: 'Event',
        metadata: { name },
        involvedObject: { namespace: ns },
      })),
    ),
  );
  const path = `/api/v1/namespaces/${ns}/events`;
  const { api } = connectWithFiles([process.env.KUBECONFIG!]);
  const { metadata } = await api.get<any>(`${path}?limit=2`);

  const listed = [];
  for await (const event of listAll(api, path, 2)) {
    if (listed.push((event as any).metadata.name) > 1) continue;
    const { resourceVersion } = JSON.parse(await k.must(`create configmap newer -n ${ns} -o json`)).metadata;
    await output(run('etcdctl', ['compact', resourceVersion]));
    await expect(api.get(`${path}?limit=2&continue=${metadata.continue}`)).rejects.toMatchObject({ status: 410 });
  }
  expect(listed).toEqual(names);
});

test('while the API server is away the replicas stay live and ready, and then they recover', async () => {
  const ns = await k.namespace('away');
  const replicas = await release.replicas();
  const urls = replicas.flatMap(({ status }) =>
    ['livez', 'readyz'].map((path) => `http://${status.podIP}:8080/${path}`),
  );
  await output(run('test/lab/cluster', ['api-server', 'stop']));
  try {
    for (let second = 0; second < 12; second++) {
      expect(await Promise.all(urls.map(async (url) => (await fetch(url)).status))).toEqual([200, 200, 200, 200]);
      await sleep(1000);
    }
  } finally {
    await output(run('test/lab/cluster', ['api-server', 'start']));
  }

  await k.must(
    `patch ${release.CONFIGURATIONS[0]} --type=json -p [{"op":"remove","path":"/webhooks/0/clientConfig/caBundle"}]`,
  );
  await eventually(async () => {
    expect((await k.get(release.CONFIGURATIONS[0])).webhooks[0].clientConfig.caBundle).toBeDefined();
    await release.expectEnforced(ns);
  }, 30);
  expect((await release.allLogs()).some(({ msg }) => msg.includes('cannot reach the API server'))).toBe(true);
  expect((await release.replicas()).map((replica) => [replica.metadata.uid, k.restartsOf(replica)])).toEqual(
    replicas.map(({ metadata }) => [metadata.uid, 0]),
  );
});
