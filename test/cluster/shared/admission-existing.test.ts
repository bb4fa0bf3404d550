import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import * as make from '../../support/objects.js';
import { eventually, output, run, withFolder } from '../../support/process.js';
import * as k from '../support/kubectl.js';
import { program } from '../support/programs.js';

const bad = make.deployment(make.sharedEndpoint(program('app')));
const healthy = make.deployment(make.slowStarter(program('app')));
const failing = make.deployment(make.slowStarter({ image: 'missing:1', imagePullPolicy: 'Never' }));

const ROLLBACKS = ['kubectl-failing', 'kubectl-healthy', 'helm-failing', 'helm-healthy'];
const namespaces: Record<string, string> = {};

function helmUpgrade(ns: string, object: unknown) {
  const files = {
    'Chart.yaml': '{ apiVersion: v2, name: web, version: 1.0.0 }',
    'templates/web.yaml': JSON.stringify(object, null, 1),
  };
  return withFolder(files, (chart) => output(run('helm', ['upgrade', '--install', 'web', chart, '-n', ns])));
}

const release = (name: string, object: unknown) =>
  name.startsWith('helm') ? helmUpgrade(namespaces[name], object) : k.mustApply(namespaces[name], object);

beforeAll(async () => {
  for (const name of ['deployment', 'pod', ...ROLLBACKS]) namespaces[name] = await k.namespace(name, 'disabled');
  await Promise.all(['deployment', ...ROLLBACKS].map((name) => release(name, bad)));
  const finalizers = ['probeguard.test/hold'];
  await k.mustApply(namespaces.pod, make.pod(make.sharedEndpoint(program('app')), { metadata: { finalizers } }));
  await k.must(`label namespaces ${Object.values(namespaces).join(' ')} probeguard/mode-`);
});
afterAll(k.deleteNamespaces);

describe.concurrent('from before the webhook looked', () => {
  test('a bad Deployment scales, takes a new image, replaces a Pod and is deleted', async () => {
    const ns = namespaces.deployment;
    await k.must(`scale deployment web -n ${ns} --replicas=2`);
    const before = await k.readyPods(ns, 'app=web', 2);
    await k.must(`delete pod -n ${ns} ${before[0].metadata.name} --wait=false`);
    const names = (await k.readyPods(ns, 'app=web', 2)).map(({ metadata }) => metadata.name);
    expect(names).not.toContain(before[0].metadata.name);

    const { code, stderr } = await k.kubectl(`set image deployment/web -n ${ns} app=localhost/other:2`);
    expect([code, stderr]).toEqual([0, expect.stringContaining('Warning: shared-endpoint')]);
    await eventually(async () => {
      const updated = (await k.podsOf(ns, 'app=web')).find(
        ({ spec }) => spec.containers[0].image === 'localhost/other:2',
      );
      expect(updated.spec.containers[0].livenessProbe.failureThreshold).toBe(12);
    });
    await k.must(`delete deployment web -n ${ns} --cascade=foreground`);
    expect((await k.get(`pods -n ${ns}`)).items).toEqual([]);
  });

  test('a bad Pod takes labels and loses finalizers', async () => {
    const ns = namespaces.pod;
    await k.must(`label pod web -n ${ns} team=shop`);
    await k.must(`delete pod web -n ${ns} --wait=false`);
    await k.mergePatch(`pod web -n ${ns}`, { metadata: { finalizers: null } });
    await eventually(async () => expect((await k.get(`pods -n ${ns}`)).items).toEqual([]));
  });

  test.each(ROLLBACKS)('a rollback to a bad template goes through: %s', async (name) => {
    const ns = namespaces[name];
    const rollBack = () =>
      name.startsWith('helm')
        ? run('helm', ['rollback', 'web', '1', '-n', ns])
        : k.kubectl(`rollout undo deployment/web -n ${ns}`);
    await k.readyPods(ns, 'app=web');
    if (name.endsWith('failing')) {
      await release(name, failing);
      await eventually(async () => expect((await k.get(`deployment web -n ${ns}`)).status.unavailableReplicas).toBe(1));
    } else {
      await release(name, healthy);
      await k.must(`rollout status deployment/web -n ${ns} --timeout=120s`);
      const refusal = await rollBack();
      expect(refusal.stderr).toContain('denied the request: shared-endpoint');
      await k.must(/kubectl (annotate .*shared-endpoint:app)/.exec(refusal.stderr)![1]);
    }
    await output(rollBack());
    const { template } = (await k.get(`deployment web -n ${ns}`)).spec;
    expect(template.spec.containers[0].livenessProbe.httpGet.path).toBe('/healthz');
  });
});

test.concurrent('a Helm release that a refusal has failed recovers as the docs say', async () => {
  const ns = await k.namespace('helm-refused');
  await expect(helmUpgrade(ns, bad)).rejects.toThrow('denied the request');
  expect(await output(run('helm', ['status', 'web', '-n', ns]))).toContain('STATUS: failed');
  const annotations = { 'probeguard/exempt': 'shared-endpoint:app' };
  expect(await helmUpgrade(ns, { ...bad, metadata: { name: 'web', annotations } })).toContain('STATUS: deployed');
  await eventually(async () =>
    expect((await k.podsOf(ns, 'app=web'))[0].spec.containers[0].livenessProbe.failureThreshold).toBe(12),
  );
});

describe.concurrent('one Pod file, applied twice', () => {
  const ownTimes = make.sharedEndpoint({
    livenessProbe: make.http('/healthz', 8080, { failureThreshold: 3, terminationGracePeriodSeconds: 10 }),
  });
  const withGrace = (seconds: number) => make.pod(ownTimes, { spec: { terminationGracePeriodSeconds: seconds } });

  describe.each([
    ['client-side', '--server-side=false'],
    ['server-side', '--server-side'],
  ])('%s', (_, flag) => {
    test.each([
      ['with no grace period', make.pod(make.slowStarter()), 35],
      [
        'with a postponed liveness probe',
        make.pod(make.slowStarter({ livenessProbe: { ...make.exec('a'), initialDelaySeconds: 9 } })),
        35,
      ],
      ['with its own times', withGrace(60), 65],
    ])('succeeds %s, also after its namespace is disabled', async (_, pod, grace) => {
      const ns = await k.namespace('twice', 'patch');
      await output(k.apply(ns, pod, flag));
      await output(k.apply(ns, pod, flag));
      await k.must(`label namespace ${ns} probeguard/mode=disabled --overwrite`);
      await output(k.apply(ns, pod, flag));
      expect((await k.get(`pod web -n ${ns}`)).spec.terminationGracePeriodSeconds).toBe(grace);
    });

    test("gets the API server's error for a real edit", async () => {
      const ns = await k.namespace('edited', 'patch');
      await output(k.apply(ns, withGrace(60), flag));
      expect((await k.apply(ns, withGrace(90), flag)).stderr).toContain('pod updates may not change fields other than');
    });
  });
});
