import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { eventually, EXECUTABLE, output, run } from '../../support/process.js';
import { app, play, stage, type Stage } from '../support/incidents.js';
import * as k from '../support/kubectl.js';
import { announcements, metrics, observerPod, POLICY_REPORT_CRDS, probeReport, sumOf } from '../support/observer.js';
import * as release from '../support/release.js';

const { HOME, OBSERVER, RELEASE } = release;
const DEPLOYMENT = `deployment/${RELEASE}-observer -n ${HOME}`;

let ns: string;
let cart: Stage;
beforeAll(async () => {
  await k.must('apply -f -', k.listOf(...POLICY_REPORT_CRDS));
  await release.install({ replicas: 1 });
  ns = await k.namespace('shop');
  cart = stage(ns, 'cart');
  await Promise.all([cart.run(app(), { replicas: 4 }), play(ns, 'prestop-failed')]);
  await eventually(async () => expect(await announcements(ns, 'prestop-failed')).toHaveLength(1));
});
afterAll(async () => {
  await release.cleanUp();
  await k.must('delete -f - --ignore-not-found', k.listOf(...POLICY_REPORT_CRDS));
});

const apiServer = (verb: string) => output(run('test/lab/cluster', ['api-server', verb]));

/** Each time the Pod that has restarted least, so that no back-off holds it up. */
async function restartOne() {
  const [{ metadata }] = (await cart.pods()).sort((a, b) => k.restartsOf(a) - k.restartsOf(b));
  const before = await restarts();
  await k.kubectl(`exec -n ${ns} ${metadata.name} -- kill 1`);
  await eventually(async () => expect(await restarts()).toBe(before + 1));
}

const restarts = async () => (await cart.pods()).reduce((sum, pod) => sum + k.restartsOf(pod), 0);

/** The count is right and stays so, and the earlier finding is there once. */
async function expectExact() {
  const counted = async () => (await probeReport(ns, 'cart')).containers[0].counts.restarts;
  await eventually(async () => expect(await counted()).toBe(await restarts()));
  await sleep(5000);
  expect(await counted()).toBe(await restarts());
  expect((await probeReport(ns, 'prestop-failed')).findings).toMatchObject([{ rule: 'prestop-failed', count: 1 }]);
  expect(await announcements(ns, 'prestop-failed')).toHaveLength(1);
}

async function replaceObserver(command: string) {
  const { metadata } = await observerPod();
  await k.must(command);
  await k.kubectl(`wait --for=delete pod/${metadata.name} -n ${HOME} --timeout=90s`);
  await k.readyPods(HOME, OBSERVER);
}

test('while nothing changes it writes nothing, not even after its own restart', async () => {
  await expectExact();
  await replaceObserver(`rollout restart ${DEPLOYMENT}`);
  await sleep(10_000);
  expect(sumOf(await metrics(), 'probeguard_observer_writes_total')).toBe(0);
});

test('two observers that overlap in a rollout count each restart once', async () => {
  await k.must(`scale ${DEPLOYMENT} --replicas=2`);
  await k.readyPods(HOME, OBSERVER, 2);
  await restartOne();
  await restartOne();
  await expectExact();
  await k.must(`scale ${DEPLOYMENT} --replicas=1`);
  await k.readyPods(HOME, OBSERVER);
});

test('it outlives the API server, and goes on counting', async () => {
  const before = await observerPod();
  await restartOne();
  await apiServer('stop');
  try {
    await sleep(10_000);
    expect((await fetch(`http://${before.status.podIP}:8080/livez`)).status).toBe(200);
  } finally {
    await apiServer('start');
  }
  await eventually(() => k.askPod(before, 8080, '/readyz'));
  await restartOne();
  await expectExact();
  const after = await observerPod();
  expect([after.metadata.uid, k.restartsOf(after)]).toEqual([before.metadata.uid, 0]);
});

test('after an absence or an expired watch, it counts what the status still shows, and claims no start', async () => {
  await k.must(`scale ${DEPLOYMENT} --replicas=0`);
  await eventually(async () => expect((await k.get(`pods -n ${HOME} -l ${OBSERVER}`)).items).toEqual([]));
  const starts = async () => (await probeReport(ns, 'cart')).containers[0].counts.starts;
  const seenStarts = await starts();
  await restartOne();
  await cart.ready(4);

  const observer = spawn(process.execPath, [
    EXECUTABLE,
    'observe',
    '--health-port=0',
    `--owner=${RELEASE}-observer`,
    `--exclude-namespace=${HOME}`,
  ]);
  let log = '';
  observer.stdout.on('data', (chunk) => (log += chunk));
  try {
    await expectExact();
    // A new API server has no history of the time before it.
    observer.kill('SIGSTOP');
    await apiServer('stop');
    await apiServer('start');
    await eventually(() => k.must(`label pods --all -n ${ns} --overwrite touched=true`));
    await apiServer('stop');
    await apiServer('start');
    await eventually(async () => k.must(`exec -n ${ns} ${(await cart.pods())[0].metadata.name} -- true`));
    await restartOne();
    await cart.ready(4);
    observer.kill('SIGCONT');
    await expectExact();
    expect(log.match(/"resource":"pods","msg":"listed"/g)).toHaveLength(2);
    expect(await starts()).toBe(seenStarts);
  } finally {
    observer.kill('SIGCONT');
    observer.kill('SIGTERM');
  }
  expect(await once(observer, 'exit')).toEqual([0, null]);
}, 400_000);

test('uninstalling takes every report with it', async () => {
  const foreign = async () => (await k.get('policyreports,reports -A')).items;
  expect((await foreign()).length).toBeGreaterThanOrEqual(4);
  await release.uninstall();
  await eventually(async () => expect(await foreign()).toEqual([]), 120);
  expect(await k.must('get crd probereports.probeguard.dev --ignore-not-found')).toBe('');
});
