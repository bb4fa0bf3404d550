import { X509Certificate } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parseBundle } from '../../../src/tls/pair.js';
import { certificateFor } from '../../support/certificates.js';
import { eventually, output } from '../../support/process.js';
import * as k from '../support/kubectl.js';
import { expectNoPodMissed } from '../support/load.js';
import * as release from '../support/release.js';
import { CONFIGURATIONS, HOME, RELEASE } from '../support/release.js';

const HEAL_SECONDS = 30;

let ns: string;
beforeAll(async () => {
  ns = await k.namespace('certificates');
});
afterAll(release.cleanUp);

async function stored() {
  const { data } = await release.certificateSecret();
  const [leaf, authority] = ['tls.crt', 'ca.crt'].map((name) => new X509Certificate(atob(data[name])));
  return { serial: leaf.serialNumber, authority: authority.fingerprint256, bundle: data['ca.crt'] };
}

/** Every replica serves the Secret's certificate, every entry trusts it, and nothing has restarted. */
async function expectSettled() {
  const { serial, bundle } = await stored();
  expect(new Set(await release.servedSerials())).toEqual(new Set([serial]));
  const { items } = await k.get(CONFIGURATIONS.join(' '));
  expect(
    new Set(items.flatMap(({ webhooks }: any) => webhooks.map((entry: any) => entry.clientConfig.caBundle))),
  ).toEqual(new Set([bundle]));
  expect(new Set((await release.replicas()).map(k.restartsOf))).toEqual(new Set([0]));
  await release.expectEnforced(ns);
}

test('no Pod is missed through a rotation of both certificate and CA, and the dropping of the old CA', async () => {
  await release.install({ ...release.FAIL_CLOSED, tls: { lifetimeSeconds: 90 } });
  const before = await stored();
  await expectNoPodMissed(ns, 'rotation', async () => {
    await eventually(async () => expect((await stored()).serial).not.toBe(before.serial), 90);
    await eventually(expectSettled, HEAL_SECONDS);
    // Pooled connections keep their old certificate, so only a new replica shows that the new one is trusted.
    await k.must(`delete pod -n ${HOME} ${(await release.replicas())[0].metadata.name}`);
    await k.readyPods(HOME, release.SELECTOR, 2);
    await eventually(async () => {
      const trusted = parseBundle(atob((await k.get(CONFIGURATIONS[0])).webhooks[0].clientConfig.caBundle));
      expect(trusted.map(({ fingerprint256 }) => fingerprint256)).toEqual([(await stored()).authority]);
    }, 90);
  });
  expect((await stored()).authority).not.toBe(before.authority);
  await release.uninstall();
});

describe('with four replicas', () => {
  beforeAll(() => release.install({ ...release.FAIL_CLOSED, replicas: 4 }));

  test('those that start together agree on one certificate', async () => {
    await expectSettled();
    expect((await release.allLogs()).filter(({ msg }) => msg.startsWith('issued'))).toHaveLength(1);
  });

  test('a wiped caBundle is put back', async () => {
    const wipe = JSON.stringify([{ op: 'remove', path: '/webhooks/0/clientConfig/caBundle' }]);
    for (const configuration of CONFIGURATIONS) await k.must(`patch ${configuration} --type=json -p ${wipe}`);
    await eventually(expectSettled, HEAL_SECONDS);
  });

  test.each([
    ['emptied', async () => null],
    ['corrupt', async () => ({ 'tls.key': btoa('garbage') })],
    [
      'expired',
      async () => {
        const { ca, cert, key } = await certificateFor(release.HOST, -60_000);
        return { 'ca.crt': btoa(ca), 'tls.crt': btoa(cert), 'tls.key': btoa(key) };
      },
    ],
  ])('a Secret that is %s heals with no restart', async (_, damage) => {
    const before = await stored();
    await k.mergePatch(`secret ${RELEASE}-tls -n ${HOME}`, { data: await damage() });
    await eventually(async () => {
      expect((await stored()).serial).not.toBe(before.serial);
      await expectSettled();
    }, HEAL_SECONDS);
  });

  test('a deleted Secret is made again, a new replica turns ready, and Helm still owns it', async () => {
    await k.must(`delete secret ${RELEASE}-tls -n ${HOME}`);
    await k.must(`delete pod -n ${HOME} ${(await release.replicas())[0].metadata.name} --wait=false`);
    await k.readyPods(HOME, release.SELECTOR, 4);
    await eventually(expectSettled, HEAL_SECONDS);
    const before = await stored();
    await output(release.upgrade({ ...release.FAIL_CLOSED, replicas: 4 }));
    expect(await stored()).toEqual(before);
  });

  test('a Secret from a backup is taken up, and the CA in use stays trusted meanwhile', async () => {
    const inUse = new X509Certificate(atob((await stored()).bundle));
    const { ca, cert, key } = await certificateFor(release.HOST);
    await k.mergePatch(`secret ${RELEASE}-tls -n ${HOME}`, {
      stringData: { 'ca.crt': ca, 'tls.crt': cert, 'tls.key': key },
    });
    await eventually(expectSettled, HEAL_SECONDS);
    const { serial, bundle } = await stored();
    expect([serial, atob(bundle)]).toEqual([new X509Certificate(cert).serialNumber, ca + String(inUse)]);
  });

  test('a removed permission is named in the log, and the webhook carries on', async () => {
    await k.must(`delete rolebinding ${RELEASE} -n ${HOME}`);
    await eventually(async () => {
      const errors = (await release.allLogs()).filter(({ level }) => level === 'error');
      expect(errors[0].msg).toContain('cannot get resource "secrets"');
    }, HEAL_SECONDS);
    await expectSettled();
  });
});

test('after the emergency command, a new replica still turns ready', async () => {
  await release.install();
  await k.must(`delete ${CONFIGURATIONS.join(' ')}`);
  await k.must(`delete pods -n ${HOME} -l ${release.SELECTOR} --wait=false`);
  await k.readyPods(HOME, release.SELECTOR, 2);
});
