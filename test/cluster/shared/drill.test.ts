import { afterAll, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { codeBlocks } from '../../support/docs.js';
import { deployment, exec, http, pod, workload } from '../../support/objects.js';
import { asUser, drill, drillJson, httpd, ownClocks, PATIENT, shell, startDependency } from '../support/drill.js';
import { deleteNamespaces, get, IMAGE, must, mustApply, namespace } from '../support/kubectl.js';
import { program } from '../support/programs.js';

afterAll(deleteNamespaces);

/** It runs in the image with no shell. */
const server = (name: string, PORT: number, settings = {}, fields = {}) => ({
  name,
  ...program('drilled', { PORT, ...settings }),
  livenessProbe: http('/healthz', PORT, PATIENT),
  ...fields,
});
const scaledToZero = (object: any) => ({ ...object, spec: { ...object.spec, replicas: 0 } });
/** For the tests that hold a time to 2 s. A machine that stalls for longer spoils that run, and a wrong method spoils each. */
const TIMED = { retry: 2 };
const SHORT_SLEEP = { metadata: { annotations: { 'probeguard/prestop-seconds': '2' } } };

/** Gives `use` the flag that makes a drill run with the docs' Role, and no other permission. */
async function withDocumentedRole<T>(ns: string, use: (flag: string) => Promise<T>) {
  const printed = codeBlocks('yaml').find((text) => text.includes('name: probeguard-drill'))!;
  const objects = parseAllDocuments(printed).map((document) => document.toJS());
  await mustApply(ns, ...objects);
  await must(`create rolebinding drill -n ${ns} --role=probeguard-drill --user=${ns}`);
  await must(`create clusterrolebinding ${ns} --clusterrole=probeguard-drill --user=${ns}`);
  try {
    return await asUser(ns, use);
  } finally {
    await must(`delete clusterrolebinding ${ns}`);
    await must('delete clusterrole probeguard-drill');
  }
}

test.concurrent(
  "a well-behaved Deployment with init containers and a sidecar passes, with the docs' Role",
  async () => {
    const ns = await namespace('drill-twin', 'patch');
    const app = server('app', 8080, {}, { readinessProbe: http('/healthz') });
    const initContainers = [shell('prepare', 'true'), httpd('proxy', 9000, { restartPolicy: 'Always' })];
    const containers = [app, shell('tailer', 'trap exit TERM; sleep 9999 & wait')];
    await mustApply(ns, scaledToZero(deployment(containers, { spec: { initContainers } })));

    const report = await withDocumentedRole(ns, (flag) => drillJson(ns, 'deploy/web', `--request /slow ${flag}`));
    expect(report).toMatchObject({ code: 0, findings: [], unmeasured: [], errors: [] });
    expect(report.stderr).not.toContain('may not');
    expect(report.measured).toMatchObject({
      app: { livenessFailedAfterSeconds: null, sigtermAtSeconds: 5, graceSeconds: 35, exitCode: 0, requestStatus: 200 },
      proxy: { startSeconds: expect.any(Number), cutSeconds: expect.any(Number), stopSeconds: expect.any(Number) },
      tailer: { startSeconds: null, stopSeconds: expect.any(Number) },
    });
    expect(report.measured.app.allowedStartSeconds).toBeGreaterThanOrEqual(300);
    expect(report.measured.app.cutSeconds).toBeGreaterThanOrEqual(15);
    expect(report.suggestions).toEqual([
      { annotation: 'probeguard/exempt', value: 'shared-endpoint:app' },
      {
        annotation: 'probeguard/exempt-reason',
        value: expect.stringMatching(/healthz kept passing for \d+ s with no/),
      },
    ]);
  },
);

test.concurrent('start: each kind of probe is timed to within 2 s, and too slow a start is found', TIMED, async () => {
  const ns = await namespace('drill-start');
  const SECONDS = 16;
  const hasty = { ...PATIENT, periodSeconds: 2 };
  const slow = (name: string, port: number, livenessProbe: object, fields = {}) =>
    httpd(name, port, { livenessProbe: { ...livenessProbe, ...hasty }, ...fields }, SECONDS);
  const containers = [
    slow('named', 8001, http('/hostname', 'web'), { ports: [{ name: 'web', containerPort: 8001 }] }),
    slow('tcp', 8002, { tcpSocket: { port: 8002 } }),
    shell('exec', `trap exit TERM; sleep ${SECONDS}; : >/dev/shm/up; since up; sleep 9999 & wait`, {
      livenessProbe: { ...exec('cat', '/dev/shm/up'), ...hasty },
    }),
    server(
      'grpc',
      8003,
      { PROTOCOL: 'grpc', START_SECONDS: SECONDS },
      { livenessProbe: { grpc: { port: 8003 }, ...hasty } },
    ),
    slow('twin', 8004, http('/hostname', 8004), { startupProbe: http('/hostname', 8004, { failureThreshold: 30 }) }),
  ];
  const annotations = { 'probeguard/startup-seconds': '7', 'probeguard/prestop-seconds': '1' };
  const [report, truth] = await Promise.all([
    drillJson(ns, deployment(containers, { metadata: { annotations } }), '--only start'),
    ownClocks(ns, 'up'),
  ]);

  for (const { name } of containers) {
    const { startSeconds } = report.measured[name];
    expect(Math.abs(startSeconds - truth[name]), `${name}: ${startSeconds} for ${truth[name]}`).toBeLessThanOrEqual(2);
  }
  expect(report.stderr).toMatch(/start: waiting for .* to come up, for up to \d+ s/);
  expect(report.found).toEqual(['named', 'tcp', 'exec', 'grpc'].map((name) => `killed-while-starting:${name}`));
  expect(report).toMatchObject({
    code: 1,
    unmeasured: [],
    suggestions: [{ annotation: 'probeguard/startup-seconds' }],
  });
  expect(Number(report.suggestions[0].value)).toBeGreaterThanOrEqual(2 * SECONDS);
});

test.concurrent('dependency: liveness that calls another Pod is found, over a new or a pooled connection', async () => {
  const ns = await namespace('drill-dependency');
  const spec = { terminationGracePeriodSeconds: 1 };
  const DEPENDENCY = await startDependency(ns);
  const probe = http('/hostname', 8003, PATIENT);
  const containers = [
    server('new', 8001, { DEPENDENCY }),
    server('pooled', 8002, { DEPENDENCY, POOLED: 1 }),
    httpd('static', 8003, { livenessProbe: probe, readinessProbe: probe }),
  ];
  const report = await drillJson(ns, deployment(containers, { spec }), '--only dependency');

  expect(report).toMatchObject({ code: 1, unmeasured: [] });
  expect(report.found).toEqual(['liveness-needs-network:new', 'liveness-needs-network:pooled']);
  expect(report.measured.new.livenessRecoveredAfterSeconds).toEqual(expect.any(Number));
  expect(report.measured.static).toMatchObject({ cutSeconds: expect.any(Number), livenessFailedAfterSeconds: null });
  expect(report.suggestions[0].value).toBe('shared-endpoint:static');
});

test.concurrent(
  'stop: a lost or ignored SIGTERM and a dropped request are found, and an orderly exit is timed',
  TIMED,
  async () => {
    const ns = await namespace('drill-stop');
    const containers = [
      server('abrupt', 8080, { EXITS_AT_ONCE: 1 }),
      shell('under-shell', 'httpd -f -p 8001 -h /etc; echo ended'),
      shell('ignores', 'trap "" TERM; sleep 9999'),
      shell('orderly', 'trap "mark; sleep 3; since down; exit 0" TERM; sleep 9999 & wait'),
    ];
    const object = deployment(containers, { spec: { terminationGracePeriodSeconds: 9 } });
    const [report, truth] = await Promise.all([
      drillJson(ns, object, '--only stop --request /slow'),
      ownClocks(ns, 'down'),
    ]);

    expect(report).toMatchObject({ code: 1, unmeasured: [] });
    expect(report.found).toEqual([
      'drops-requests:abrupt',
      'killed-at-grace-end:under-shell',
      'killed-at-grace-end:ignores',
    ]);
    expect(report.measured.ignores).toMatchObject({ exitCode: 137, graceSeconds: 14 });
    expect(Math.abs(report.measured.orderly.stopSeconds - truth.orderly)).toBeLessThanOrEqual(2);
  },
);

test.concurrent('under restricted Pod Security, a StatefulSet gets every experiment but the cut', async () => {
  const ns = await namespace('drill-restricted', undefined, { 'pod-security.kubernetes.io/enforce': 'restricted' });
  const securityContext = {
    ...{ runAsNonRoot: true, runAsUser: 1000, allowPrivilegeEscalation: false },
    ...{ capabilities: { drop: ['ALL'] }, seccompProfile: { type: 'RuntimeDefault' } },
  };
  await mustApply(ns, scaledToZero(workload('StatefulSet', httpd('app', 8080, { securityContext }), SHORT_SLEEP)));
  const report = await drillJson(ns, 'sts/web', '--allow-stateful');

  expect(report).toMatchObject({ code: 2, findings: [] });
  expect(report.unmeasured).toMatchObject([
    { experiment: 'dependency', reason: expect.stringContaining('PodSecurity') },
  ]);
  expect(report.measured.app).toMatchObject({ startSeconds: expect.any(Number), stopSeconds: expect.any(Number) });
});

test.concurrent('where the cut also keeps the kubelet out, a DaemonSet is unmeasured and not blamed', async () => {
  const ns = await namespace('drill-control');
  // As on a network whose kubelet probes from an address that the cut does not spare.
  const script = 'trap exit TERM; while :; do ip rule del pref 1 2>/dev/null; sleep 0.5; done';
  const network = shell('network', script, { securityContext: { capabilities: { add: ['NET_ADMIN'] } } });
  await mustApply(ns, workload('DaemonSet', [httpd('app', 8080), network], SHORT_SLEEP));
  const report = await drillJson(ns, 'ds/web');

  expect(report).toMatchObject({ code: 2, findings: [] });
  expect(report.unmeasured).toMatchObject([
    { experiment: 'dependency', reason: expect.stringContaining('control failed') },
  ]);
  expect(report.measured.app).toMatchObject({ cutSeconds: null, stopSeconds: expect.any(Number) });
});

test.concurrent('a patched Pod is not patched twice, and what cannot be measured is named', async () => {
  const ns = await namespace('drill-pod');
  const containers = [httpd('app', 8080), httpd('erring', 8081, { livenessProbe: exec('no-such-program') })];
  await mustApply(ns, pod(containers, { metadata: { labels: { app: 'web' } } }));
  expect((await get(`pod web -n ${ns}`)).metadata.annotations).toHaveProperty('probeguard/patched');
  const report = await drillJson(ns, 'pod/web', '--helper-image localhost/absent:none --request /hostname');

  expect(report).toMatchObject({ code: 2, findings: [] });
  expect(report.unmeasured.map(({ experiment, reason }: any) => `${experiment}: ${reason}`)).toEqual([
    expect.stringMatching(/^start: container "erring" has a probe that only errors: .*no-such-program/),
    expect.stringMatching(/^dependency: the helper cannot pull its image: .*localhost\/absent/),
    expect.stringMatching(/^stop: container "app" ended GET :8080\/hostname .*HTTP 200.*before SIGTERM/),
  ]);
  expect(report.measured.app).toMatchObject({
    allowedStartSecondsAsWritten: 30,
    sigtermAtSeconds: 5,
    graceSeconds: 35,
  });
  expect(report.measured.app.allowedStartSeconds).toBeGreaterThanOrEqual(300);
});

test.concurrent('a namespace in mode warn gets no patch, and JUnit shows the finding and the gap', async () => {
  const ns = await namespace('drill-warn', 'warn');
  const livenessProbe = { tcpSocket: { port: 8080 }, periodSeconds: 1 };
  const object = deployment(httpd('app', 8080, { livenessProbe }, 6));
  const { code, stdout } = await drill(ns, object, `--helper-image ${IMAGE} -o junit`);

  expect(code).toBe(1);
  expect(stdout).toMatch(/<failure message="killed-while-starting">.*is allowed 3 s.*add a startupProbe/);
  expect(stdout).toMatch(/<error message=".*dependency is unmeasured: the helper could not be started/);
  expect(stdout).toContain('sigtermAtSeconds: 0');
  expect(stdout).toContain('with no patch, because this namespace is in mode warn');
});

test.concurrent('a user who may not exec, or see the installation, is told what that cost', async () => {
  const ns = await namespace('drill-tenant');
  await must(`create role tenant -n ${ns} --verb=* --resource=jobs,pods,events,namespaces`);
  await must(`create rolebinding tenant -n ${ns} --role=tenant --user=${ns}`);
  const report = await asUser(ns, (flag) => drillJson(ns, deployment(httpd('app', 8080)), `--request /slow ${flag}`));

  expect(report).toMatchObject({
    code: 2,
    findings: [],
    measured: { app: { allowedStartSeconds: 30, graceSeconds: 30 } },
  });
  expect(report.unmeasured.map(({ reason }: any) => reason.split(': ').at(-1))).toEqual([
    'get pods/exec',
    'get pods/portforward',
  ]);
  expect(report.allowance).toContain('with no patch, because you may not list webhook configurations');
  expect(report.stderr).toContain('you may not list PriorityClasses');
});
