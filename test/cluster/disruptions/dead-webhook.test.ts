import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { certificateFor } from '../../support/certificates.js';
import { pod, sharedEndpoint, slowStarter } from '../../support/objects.js';
import { eventually, output, probeguard } from '../../support/process.js';
import * as k from '../support/kubectl.js';
import * as release from '../support/release.js';
import { CONFIGURATIONS, HOME, RELEASE } from '../support/release.js';

let ns: string;
beforeAll(async () => {
  ns = await k.namespace('dead', 'enforce');
});
afterAll(release.cleanUp);

const doctor = (namespace = ns) => probeguard(['doctor', '-n', namespace]);
const expectDiagnosis = (cause: string) =>
  eventually(
    async () =>
      expect(await doctor()).toMatchObject({ code: 1, stdout: expect.stringContaining(`Likely cause: ${cause}`) }),
    30,
  );

/** As after a bad image: replicas that never start. */
const DEAD = { image: { repository: 'missing', tag: '1', pullPolicy: 'Never' } };

async function killReplicas(values: object) {
  // A rollout would keep the healthy ones until the new ones are ready.
  await output(release.upgrade({ ...values, replicas: 0 }, ''));
  await eventually(async () => expect(await release.replicas()).toEqual([]));
  await output(release.upgrade({ ...values, ...DEAD }, ''));
}

describe.each(['Ignore', 'Fail'])('with failurePolicy %s and every replica dead', (failurePolicy) => {
  beforeAll(async () => {
    await release.install({ failurePolicy });
    await k.mustApply(ns, pod(slowStarter(), { name: failurePolicy.toLowerCase() }));
    await killReplicas({ failurePolicy, excludedNamespaces: ['platform-*'] });
  });

  test(`other Pods are ${failurePolicy === 'Ignore' ? 'still' : 'not'} created, and the doctor says why`, async () => {
    await expectDiagnosis('no ready endpoint');
    const { code, stderr } = await k.dryRun(ns, pod(sharedEndpoint()));
    expect([code, stderr]).toEqual(
      failurePolicy === 'Ignore' ? [0, ''] : [1, expect.stringContaining('failed calling webhook')],
    );
  });

  test('Pods in a namespace that matches an excluded pattern are created', async () => {
    await output(k.dryRun(await k.namespace('platform'), pod(sharedEndpoint())));
  });

  test("Pods in kube-system and the webhook's own are created, and a patched Pod takes labels", async () => {
    await output(k.dryRun('kube-system', pod(sharedEndpoint())));
    await eventually(async () => expect((await release.replicas()).length).toBeGreaterThanOrEqual(2));
    await k.must(`label pod ${failurePolicy.toLowerCase()} -n ${ns} team=shop`);
  });

  test('enabled: false switches it off, whatever the labels say', async () => {
    await output(release.upgrade({ failurePolicy, ...DEAD, enabled: false }, ''));
    await eventually(() => output(k.dryRun(ns, pod(sharedEndpoint()))), 5);
    await expectDiagnosis('no configuration');
  });

  test('helm uninstall succeeds and leaves nothing behind', async () => {
    await output(release.upgrade({ failurePolicy, ...DEAD }, ''));
    await expectDiagnosis('no caBundle');
    await output(release.helm(`uninstall ${RELEASE}`));
    await eventually(async () => expect(await release.ownedKinds()).toEqual([]));
    await output(k.dryRun(ns, pod(sharedEndpoint())));
  });
});

describe('the doctor, with the replicas alive', () => {
  beforeAll(async () => {
    const { ca, cert, key } = await certificateFor(release.HOST);
    await k.mustApply(HOME, {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'doctor-tls' },
      stringData: { 'tls.crt': cert, 'tls.key': key },
    });
    await release.install({ tls: { source: 'secret', secretName: 'doctor-tls', caBundle: ca } });
  });
  afterAll(() => k.must(`delete secret doctor-tls -n ${HOME}`));

  test.each(['enforce', 'patch', 'warn', 'disabled'])(
    'names the mode %s, also under the restricted level',
    async (mode) => {
      const restricted = await k.namespace('doctor', mode, { 'pod-security.kubernetes.io/enforce': 'restricted' });
      await eventually(
        async () =>
          expect(await doctor(restricted)).toMatchObject({
            code: 0,
            stdout: expect.stringMatching(`is in mode ${mode}.\nprobeguard refuses any image[^\n]*\n$`),
          }),
        10,
      );
      expect((await k.get(`pods -n ${restricted}`)).items).toEqual([]);
    },
  );

  test('tells an excluded namespace from one that does not exist', async () => {
    expect(await doctor('kube-system')).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('kube-system is excluded'),
    });
    expect(await doctor('no-such')).toMatchObject({ code: 2, stderr: expect.stringContaining('"no-such" not found') });
  });

  test('tells a wrong caBundle from a blocked port', async () => {
    const wrong = JSON.stringify([
      { op: 'add', path: '/webhooks/0/clientConfig/caBundle', value: btoa((await certificateFor('other')).ca) },
    ]);
    await k.must(`patch ${CONFIGURATIONS[0]} --type=json -p ${wrong}`);
    await expectDiagnosis('the API server reaches a replica, so caBundle may not match');
    await k.must(
      `patch service ${RELEASE} -n ${HOME} --type=json -p [{"op":"add","path":"/spec/ports/0/targetPort","value":9}]`,
    );
    await expectDiagnosis('a blocked port');
  });

  test("the notes' emergency command switches it off", async () => {
    await k.must(/kubectl (delete .*)/.exec(await output(release.helm(`get notes ${RELEASE}`)))![1]);
    await expectDiagnosis('no configuration');
  });
});
