import { afterAll, beforeAll, expect, test } from 'vitest';
import { pod, slowStarter } from '../../support/objects.js';
import { eventually, output } from '../../support/process.js';
import { expectWorstInputAnswered } from '../../support/worst-input.js';
import * as k from '../support/kubectl.js';
import { expectNoPodMissed } from '../support/load.js';
import { program } from '../support/programs.js';
import * as release from '../support/release.js';
import { HOME, RELEASE, SELECTOR } from '../support/release.js';

let ns: string;
beforeAll(async () => {
  ns = await k.namespace('load');
  await release.install();
});
afterAll(release.cleanUp);

/** Until the last old replica has ended, which is later than the rollout's own end. */
async function untilReplaced() {
  await release.rolledOut();
  await eventually(async () =>
    expect((await k.get(`pods -n ${HOME} -l ${SELECTOR}`)).items.map(k.isReady)).toEqual([true, true]),
  );
}

async function addedSleep() {
  return JSON.parse(await output(k.dryRun(ns, pod(slowStarter())))).spec.containers[0].lifecycle.preStop.sleep.seconds;
}

test('no Pod is missed through a rolling restart', () =>
  expectNoPodMissed(ns, 'rolling restart', async () => {
    await k.must(`rollout restart deployment/${RELEASE} -n ${HOME}`);
    await untilReplaced();
  }));

test('no Pod is missed through a helm upgrade that changes the policy', async () => {
  await expectNoPodMissed(ns, 'helm upgrade', async () => {
    const policy = { mode: 'patch', rules: { 'missing-prestop': { sleepSeconds: 7 } } };
    await output(release.upgrade({ ...release.FAIL_CLOSED, policy }));
    await untilReplaced();
  });
  expect(await addedSleep()).toBe(7);
});

test('no Pod is missed through a helm rollback', async () => {
  await expectNoPodMissed(ns, 'helm rollback', async () => {
    await output(release.helm(`rollback ${RELEASE} --wait`));
    await untilReplaced();
  });
  expect(await addedSleep()).toBe(5);
});

test('no Pod is missed through an eviction, and the budget keeps the other replica', () =>
  expectNoPodMissed(ns, 'eviction', async () => {
    const evict = ({ metadata: { name } }: any) =>
      k.kubectl(`create --raw /api/v1/namespaces/${HOME}/pods/${name}/eviction -f -`, {
        apiVersion: 'policy/v1',
        kind: 'Eviction',
        metadata: { name },
      });
    const [first] = await release.replicas();
    await output(evict(first));
    const budget = await k.get(`poddisruptionbudget ${RELEASE} -n ${HOME}`);
    expect(budget.status.disruptionsAllowed).toBe(0);
    await eventually(async () => expect((await k.kubectl(`get pod -n ${HOME} ${first.metadata.name}`)).code).toBe(1));
    await untilReplaced();
  }));

test('the worst input neither crashes a replica nor takes it past its memory limit', async () => {
  const [replica] = await release.replicas();
  const CA = atob((await release.certificateSecret()).data['ca.crt']);
  const container = {
    name: 'sender',
    ...program('bad-input', { HOST: replica.status.podIP, PORT: 8443, CA, SERVER_NAME: release.HOST }),
  };
  await k.mustApply(ns, pod(container, { name: 'sender', spec: { restartPolicy: 'Never' } }));
  await eventually(
    async () => expect((await k.get(`pod sender -n ${ns}`)).status.phase).toMatch(/Succeeded|Failed/),
    150,
  );

  const statuses = JSON.parse(await k.must(`logs sender -n ${ns}`));
  expectWorstInputAnswered(statuses);
  expect((await release.replicas()).map(k.restartsOf)).toEqual([0, 0]);

  const peakMiB = await k.memoryMiB(replica, 'VmHWM');
  console.log(`worst input: peak of ${Math.round(peakMiB)} MiB; ${JSON.stringify(statuses)}`);
  expect(peakMiB).toBeLessThan(parseInt(replica.spec.containers[0].resources.limits.memory));
});
