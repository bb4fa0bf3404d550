import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import * as make from '../../support/objects.js';
import { eventually, probeguard } from '../../support/process.js';
import * as k from '../support/kubectl.js';
import { program, service } from '../support/programs.js';
import { cleanUp, FAIL_CLOSED, install } from '../support/release.js';

// Each outage is run twice: in a namespace that probeguard leaves alone, and in one that it patches.

const EVERY_SECOND = { periodSeconds: 1, timeoutSeconds: 3 };
/** A liveness window of 6 s. */
const HASTY = { periodSeconds: 2, timeoutSeconds: 3, failureThreshold: 3 };

const pair = (name: string) => Promise.all([k.namespace(`${name}-control`, 'disabled'), k.namespace(name, 'patch')]);
const labelled = (name: string) => ({ name, metadata: { labels: { app: name } } });
const webPod = (ns: string) => k.get(`pod web -n ${ns}`);

beforeAll(() => install({ ...FAIL_CLOSED, policy: { rules: { 'shared-endpoint': { patientSeconds: 60 } } } }));
afterAll(cleanUp);

test('a rolling restart under load drops requests only without the sleep', async () => {
  const [control, patched] = await Promise.all((await pair('rollout')).map(rollUnderLoad));
  console.log(
    `rolling restart: ${control.failed} of ${control.sent} failed; patched, ${patched.failed} of ${patched.sent}`,
  );
  expect(control.failed).toBeGreaterThan(0);
  expect(patched.failed).toBe(0);
  expect(patched.sent).toBeGreaterThanOrEqual(2000);
  await k.deleteNamespaces();
});

async function rollUnderLoad(ns: string) {
  const web = make.deployment({
    name: 'app',
    ...program('app'),
    readinessProbe: make.http('/readyz', 8080, EVERY_SECOND),
  });
  await k.mustApply(ns, service('web'), { ...web, spec: { ...web.spec, replicas: 3 } });
  await k.readyPods(ns, 'app=web', 3);
  const TARGET = `http://${(await k.get(`service web -n ${ns}`)).spec.clusterIP}:8080/`;
  const container = {
    name: 'client',
    ...program('client', { TARGET }),
    readinessProbe: make.http('/', 8080, EVERY_SECOND),
  };
  await k.mustApply(ns, make.pod(container, labelled('client')));
  const [client] = await k.readyPods(ns, 'app=client');

  await k.must(`rollout restart deployment/web -n ${ns}`);
  await k.must(`rollout status deployment/web -n ${ns} --timeout=120s`);
  await eventually(async () => expect((await k.get(`pods -n ${ns} -l app=web`)).items).toHaveLength(3));
  await eventually(async () => expect(JSON.parse(await k.askPod(client, 8080, '/')).sent).toBeGreaterThan(2000));
  const tally = JSON.parse(await k.askPod(client, 8080, '/stop'));
  expect(tally.isRunning).toBe(true);
  return tally;
}

describe.concurrent('restarts', () => {
  test('a dependency that outlasts the liveness window restarts only the unpatched Pod', async () => {
    const [control, patched] = await pair('dependency');
    await k.mustApply(
      control,
      make.pod(
        { name: 'db', ...program('app'), readinessProbe: { tcpSocket: { port: 8080 }, ...EVERY_SECOND } },
        labelled('db'),
      ),
    );
    const [db] = await k.readyPods(control, 'app=db');
    const container = make.slowStarter({
      ...program('app', { DEPENDENCY: `http://${db.status.podIP}:8080/` }),
      livenessProbe: make.http('/healthz', 8080, HASTY),
      readinessProbe: make.http('/healthz', 8080, EVERY_SECOND),
    });
    for (const ns of [control, patched]) await k.mustApply(ns, make.pod(container, labelled('web')));
    for (const ns of [control, patched]) await k.readyPods(ns, 'app=web');
    const restartsBefore = k.restartsOf(await webPod(control));

    await k.askPod(db, 8080, '/down');
    await sleep(20_000);
    expect(k.restartsOf(await webPod(control))).toBeGreaterThan(restartsBefore);
    expect(k.isReady(await webPod(patched))).toBe(false);
    await k.askPod(db, 8080, '/up');
    expect((await k.readyPods(patched, 'app=web')).map(k.restartsOf)).toEqual([0]);
  });

  test('a start slower than the liveness allowance is a crash loop only without the startup probe', async () => {
    const [control, patched] = await pair('slow');
    const container = make.slowStarter({
      ...program('app', { START_SECONDS: 15 }),
      livenessProbe: make.http('/livez', 8080, HASTY),
    });
    for (const ns of [control, patched]) await k.mustApply(ns, make.pod(container, labelled('web')));
    await eventually(async () => {
      const [{ state, restartCount }] = (await webPod(control)).status.containerStatuses;
      expect(state.waiting?.reason === 'CrashLoopBackOff' || restartCount >= 3).toBe(true);
    }, 120);
    expect((await k.readyPods(patched, 'app=web')).map(k.restartsOf)).toEqual([0]);
  });

  test("explain's numbers are the kubelet's, and the sleep works in an image with no shell", async () => {
    const ns = await k.namespace('explained', 'patch');
    const settings = {
      metadata: { annotations: { 'probeguard/startup-seconds': '10' } },
      spec: { terminationGracePeriodSeconds: 4 },
    };
    const podFor = (name: string, env: any) =>
      make.pod(
        make.slowStarter({
          ...program('app', env),
          livenessProbe: make.http('/livez', 8080, HASTY),
          readinessProbe: make.http('/readyz', 8080, EVERY_SECOND),
        }),
        { ...settings, name },
      );
    const [hung, failing] = [podFor('hung', { START_SECONDS: 600 }), podFor('failing', { IGNORES_SIGTERM: 1 })];
    const { stdout } = await probeguard(['explain', '-'], { input: JSON.stringify(hung) });
    expect(stdout).toMatch(/as patched .* killed after 8-10 s/);
    expect(stdout).toMatch(/restarts after 4-6 s/);
    expect(stdout).toMatch(/as patched .* SIGTERM at 5 s, SIGKILL at 9 s/);

    await k.mustApply(ns, hung, failing);
    await k.must(`wait pod/failing -n ${ns} --for=condition=Ready --timeout=60s`);
    expect((await k.kubectl(`exec -n ${ns} failing -- sh -c true`)).stderr).toMatch(/executable file not found/);
    await k.askPod(await k.get(`pod failing -n ${ns}`), 8080, '/down');
    const [start, failure] = await Promise.all(['hung', 'failing'].map((name) => firstLife(ns, name)));
    console.log(`kubelet: SIGTERM ${start.SIGTERM} s after a hung start; ${JSON.stringify(failure)}`);

    // The hook's 5 s come between a probe's verdict and SIGTERM. A busy node gets 1.5 s of slack.
    const expectWithin = (seconds: number, earliest: number, latest: number) => {
      expect(seconds).toBeGreaterThan(earliest - 1.5);
      expect(seconds).toBeLessThan(latest + 1.5);
    };
    expectWithin(start.SIGTERM - 5, 8, 10);
    expectWithin(failure.SIGTERM - failure['/down'] - 5, 4, 6);
    expectWithin(failure.alive - failure.SIGTERM, 9 - 5, 9 - 5);
  });
});

/** When each event last happened in a container's first life, by its own clock. */
async function firstLife(ns: string, name: string) {
  const log = await eventually(() => k.must(`logs -n ${ns} ${name} --previous`));
  const events = log
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  return Object.fromEntries(events.map(({ event, seconds }) => [event, seconds]));
}

test('a fast starter turns ready at most 3 s later with the injected probe', async () => {
  await k.deleteNamespaces();
  const namespaces = await pair('fast');
  const container = make.slowStarter({ ...program('app'), readinessProbe: make.http('/readyz', 8080, EVERY_SECOND) });
  const delays: number[][] = [[], []];
  for (const name of ['a', 'b', 'c']) {
    const pods = await Promise.all(
      namespaces.map(async (ns) => {
        await k.mustApply(ns, make.pod(container, labelled(name)));
        return (await k.readyPods(ns, `app=${name}`))[0];
      }),
    );
    expect(pods.map(({ spec }) => 'startupProbe' in spec.containers[0])).toEqual([false, true]);
    pods.forEach(({ status }, index) => {
      const ready = status.conditions.find(({ type }: any) => type === 'Ready').lastTransitionTime;
      delays[index].push((Date.parse(ready) - Date.parse(status.containerStatuses[0].state.running.startedAt)) / 1000);
    });
  }
  const [control, patched] = delays.map((seconds) => seconds.sort((a, b) => a - b)[1]);
  console.log(`fast starter: ready after ${control} s; patched, after ${patched} s`);
  expect(patched - control).toBeLessThanOrEqual(3);
});
