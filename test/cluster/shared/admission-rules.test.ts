import { afterAll, describe, expect, test } from 'vitest';
import { fixturesOf, podFor } from '../../support/fixtures.js';
import * as make from '../../support/objects.js';
import { eventually, output, probeguard } from '../../support/process.js';
import * as k from '../support/kubectl.js';
import { program } from '../support/programs.js';
import { allLogs } from '../support/release.js';

const KINDS = ['Pod', 'Deployment', 'StatefulSet', 'DaemonSet'];
const objectOf = (kind: string, container: unknown, name = kind.toLowerCase()) =>
  kind === 'Pod'
    ? make.pod(container, { name, metadata: { labels: { app: name } } })
    : make.workload(kind, container, { name });

afterAll(k.deleteNamespaces);

describe.concurrent('at kubectl apply', () => {
  test.each([...KINDS, 'ReplicaSet', 'ReplicationController'])(
    'a %s with a shared endpoint is refused',
    async (kind) => {
      const { code, stderr } = await k.apply(await k.namespace('refused'), objectOf(kind, make.sharedEndpoint()));
      expect(code).toBe(1);
      expect(stderr).toContain('container "app" uses GET :8080/healthz for liveness and readiness');
      expect(stderr).toContain('give liveness its own endpoint');
    },
  );

  test.each(KINDS)('with action patch, the %s runs with patient liveness', async (kind) => {
    const ns = await k.namespace('lenient');
    await k.mustApply(ns, objectOf(kind, make.sharedEndpoint(program('app'))));
    await eventually(async () => {
      const [running] = await k.podsOf(ns, `app=${kind.toLowerCase()}`);
      expect(k.isReady(running)).toBe(true);
      expect(running.spec.containers[0].livenessProbe.failureThreshold).toBe(12);
    });
  });

  test.each(['Pod', 'Deployment'])('with action deny, a %s without a startup probe is refused', async (kind) => {
    const { stderr } = await k.apply(await k.namespace('strict'), objectOf(kind, make.slowStarter()));
    expect(stderr).toContain('denied the request: missing-startup-probe: container "app"');
  });

  test('a Deployment is stored unchanged with a warning, and its Pods run repaired', async () => {
    const ns = await k.namespace('repaired');
    const { code, stderr } = await k.apply(ns, make.deployment(make.slowStarter(program('app'))));
    expect(code).toBe(0);
    expect(stderr).toMatch(/^Warning: probeguard will patch the Pods: a 300 s startup probe for "app"/);

    const { spec: stored, metadata } = (await k.get(`deployment web -n ${ns}`)).spec.template;
    expect(stored.terminationGracePeriodSeconds).toBe(30);
    expect([stored.containers[0].startupProbe, stored.containers[0].lifecycle, metadata.annotations]).toEqual([
      undefined,
      undefined,
      undefined,
    ]);
    const [{ spec }] = await k.readyPods(ns, 'app=web');
    expect(spec.terminationGracePeriodSeconds).toBe(35);
    expect(spec.containers[0].lifecycle).toEqual(make.sleepHook(5));
    expect(spec.containers[0].startupProbe).toMatchObject(
      make.http('/livez', 8080, { periodSeconds: 2, failureThreshold: 150 }),
    );
  });

  test.each([
    ['enforce', 'refused'],
    ['patch', 'patched'],
    ['warn', 'warned'],
    ['disabled', 'untouched'],
    ['no-such-mode', 'refused'],
  ])('in a namespace labelled %s in the same command, a Pod is %s', async (mode, outcome) => {
    const ns = k.namespaceObject('mode', { 'probeguard/mode': mode });
    const metadata = { namespace: ns.metadata.name };
    // The namespace's default account comes a moment too late for this Pod.
    const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { ...metadata, name: 'own' } };
    const pod = make.pod(make.sharedEndpoint(), { metadata, spec: { serviceAccountName: 'own' } });
    const { code, stderr } = await k.kubectl('apply -f -', k.listOf(ns, account, pod));

    expect(stderr.includes('denied the request: shared-endpoint')).toBe(outcome === 'refused');
    if (outcome === 'refused') return;
    expect(code).toBe(0);
    expect(stderr.includes('Warning: shared-endpoint')).toBe(outcome !== 'untouched');
    const { spec } = await k.get(`pod web -n ${metadata.namespace}`);
    expect(spec.containers[0].livenessProbe.failureThreshold).toBe(outcome === 'patched' ? 12 : 3);
    expect(spec.terminationGracePeriodSeconds).toBe(outcome === 'patched' ? 35 : 30);
  });

  test("a shared endpoint behind Istio's rewrite is found", async () => {
    const { stderr } = await k.dryRun(await k.namespace('istio'), make.pod(make.behindIstio()));
    expect(stderr).toContain('denied the request: shared-endpoint: container "app" uses GET :8080/healthz');
  });

  test('the exemption that a refusal prints lets the object in', async () => {
    const ns = await k.namespace('exempt');
    const [, key, value] = /(probeguard\/exempt): "(.*)"/.exec(
      (await k.dryRun(ns, make.pod(make.sharedEndpoint()))).stderr,
    )!;
    const exempted = make.pod(make.sharedEndpoint(), { metadata: { annotations: { [key]: value } } });
    expect((await k.dryRun(ns, exempted)).code).toBe(0);
  });

  test("a Job's Pods are left alone", async () => {
    const ns = await k.namespace('job');
    const job = make.workload('Job', make.sharedEndpoint(program('app')), { spec: { restartPolicy: 'Never' } });
    delete job.spec.selector;
    expect(await k.apply(ns, job)).toMatchObject({ code: 0, stderr: '' });
    const { spec } = await eventually(
      async () => (await k.podsOf(ns, 'app=web')).at(0) ?? Promise.reject(new Error('no Pod')),
    );
    expect(spec.containers[0].startupProbe).toBeUndefined();
  });

  test("a malformed Pod gets the API server's own message, and only that", async () => {
    const twoHandlers = make.slowStarter({ livenessProbe: { ...make.http('/'), tcpSocket: { port: 80 } } });
    const { stderr } = await k.dryRun(await k.namespace('malformed'), make.pod(twoHandlers));
    expect(stderr).toMatch(/livenessProbe.*may not specify more than 1 handler type/);
    expect(stderr).not.toContain('startupProbe');
  });

  test('an Argo Rollout is refused, and one that borrows its template can be changed', async () => {
    const ns = await k.namespace('argo');
    const rollout = make.workload('Rollout', make.sharedEndpoint());
    await eventually(async () =>
      expect((await k.apply(ns, rollout)).stderr).toContain('denied the request: shared-endpoint'),
    );
    await k.mustApply(ns, { ...rollout, spec: { workloadRef: { name: 'a' } } });
    expect(await k.apply(ns, { ...rollout, spec: { workloadRef: { name: 'b' } } })).toMatchObject({
      code: 0,
      stderr: '',
    });
  });

  test('what has an owner is never refused, nor is the rollback of an aborted Rollout', async () => {
    const ns = await k.namespace('owned');
    const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'installer', uid: '1', controller: false }];
    await output(
      k.dryRun(ns, { ...make.deployment(make.sharedEndpoint()), metadata: { name: 'web', ownerReferences } }),
    );

    const rollout = (container: object, status: object) => ({ ...make.workload('Rollout', container), status });
    await k.mustApply(ns, rollout(make.soundContainer(), { phase: 'Healthy' }));
    expect((await k.apply(ns, rollout(make.sharedEndpoint(), {}))).stderr).toContain('denied the request');
    await k.mustApply(ns, rollout(make.soundContainer(), { phase: 'Degraded', abort: true }));
    await k.mustApply(ns, rollout(make.sharedEndpoint(), {}));
  });

  test('a namespace that matches an excluded pattern is passed over, and the doctor says so', async () => {
    const ns = await k.namespace('platform', 'enforce');
    const { code, stdout, stderr } = await k.dryRun(ns, make.pod(make.sharedEndpoint()));
    expect([code, stderr, JSON.parse(stdout).metadata.annotations]).toEqual([0, '', undefined]);
    expect((await probeguard(['doctor', '-n', ns])).stdout).toContain(`${ns} is excluded`);
  });

  test('the API server refuses every spec that invalid-spec reports, and none that it passes', async () => {
    const [ns, { fails, passes }] = [await k.namespace('invalid', 'disabled'), fixturesOf('invalid-spec')];
    for (const [name, fields] of Object.entries({ ...fails, ...passes })) {
      expect((await k.dryRun(ns, podFor(fields))).code, name).toBe(name in fails ? 1 : 0);
    }
  });
});

describe("a tenant's worst", () => {
  const hostile = 'a\n{"level":"forged"}\u001b[2J\u0085\u2028';
  const huge = make.exec('sh', '-c', `'${'" ${ $( \\'.repeat(40_000)}`);
  const many = Array.from({ length: 3000 }, (_, n) => ({ name: `c${n}`, image: 'a', command: ['sh', '-c', 'a'] }));
  const annotated = (annotations: object) => make.pod(make.slowStarter(), { metadata: { annotations } });

  test.each([
    [
      'a huge command',
      make.pod(
        make.slowStarter({
          command: huge.exec.command,
          livenessProbe: { ...huge, failureThreshold: 20 },
          readinessProbe: huge,
        }),
      ),
      'would grow too large',
    ],
    [
      'a newline in a path',
      make.pod(
        make.sharedEndpoint({
          livenessProbe: make.http(hostile, 80, { failureThreshold: 20 }),
          readinessProbe: make.http(hostile, 80),
        }),
      ),
      'Warning: shared-endpoint: container "app" uses GET :80/a\\n',
    ],
    [
      'a hostile annotation',
      annotated({ 'probeguard/exempt': hostile + ','.repeat(200_000) }),
      'Warning: annotation probeguard/exempt',
    ],
    [
      'a forged record',
      annotated({ 'probeguard/patched': '['.repeat(100_000) + ']'.repeat(100_000) }),
      'Warning: probeguard patched',
    ],
    ['annotations with no room left', annotated({ full: 'x'.repeat(256 * 1024 - 10) }), 'would grow too large'],
    ['thousands of containers', make.pod(many), /Warning: and \d+ more/],
    [
      'a __proto__ key',
      make.pod(make.slowStarter(), {
        spec: { volumes: [{ name: 'v', csi: { driver: 'd', volumeAttributes: JSON.parse('{"__proto__":"x"}') } }] },
      }),
      'Warning: probeguard patched',
    ],
  ])('%s is admitted, and its warning arrives', async (_, pod, warning) => {
    const { code, stderr } = await k.dryRun(await k.namespace('tenant'), pod);
    expect(stderr).toMatch(warning);
    expect(code).toBe(0);
  });

  test('a refusal is one log line, with its namespace, workload and rule and none of its text', async () => {
    const ns = await k.namespace('logged');
    const probe = make.exec('check', `--password=hunter2${hostile}`);
    await k.dryRun(ns, make.deployment(make.slowStarter({ livenessProbe: probe, readinessProbe: probe })));
    const logs = await allLogs();
    expect(logs.filter((line) => line.namespace === ns)).toMatchObject([
      { msg: 'refused', workload: 'Deployment/web', findings: [{ rule: 'shared-endpoint', container: 'app' }] },
    ]);
    expect(JSON.stringify(logs)).not.toMatch(/hunter2|forged/);
  });
});
