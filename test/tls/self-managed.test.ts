import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { CertificateStore } from '../../src/cluster/certificate-store.js';
import { connectWithFiles } from '../../src/cluster/connect.js';
import { issuerIn, parseBundle } from '../../src/tls/pair.js';
import { SelfManagedSource } from '../../src/tls/self-managed.js';
import { installation, withApiServer } from '../support/api-server.js';
import { withFolder } from '../support/process.js';

const DAY_MS = 86_400_000;
const SECRET = {
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name: 'tls', namespace: 'guard', resourceVersion: '1' },
};

beforeEach(() => void vi.useFakeTimers({ toFake: ['Date'] }));
afterEach(() => void vi.useRealTimers());

/** Two replicas that race. `settle` lets a minute pass, and holds at every step that what they serve is trusted. */
function withReplicas(
  use: (tools: {
    settle: (afterMs?: number) => Promise<string>;
    trusted: () => number;
    objects: any[];
  }) => Promise<void>,
) {
  return withApiServer({ objects: [...installation(), SECRET] }, ({ kubeconfig, objects }) =>
    withFolder({ config: kubeconfig() }, async (folder) => {
      const store = new CertificateStore(connectWithFiles([`${folder}/config`]).api, {
        namespace: 'guard',
        secret: 'tls',
        configuration: 'guard',
        release: 'guard',
      });
      const replicas = [0, 1].map(() => ({
        source: new SelfManagedSource(store, 'guard.guard.svc', 30 * DAY_MS),
        pair: undefined as any,
      }));
      const bundles = () => objects.slice(0, 2).map(({ webhooks }) => atob(webhooks[0].clientConfig.caBundle ?? ''));
      async function settle(afterMs = 0) {
        vi.advanceTimersByTime(afterMs);
        for (let step = 0; step < 12; step++) {
          await Promise.all(
            replicas.map(async (replica) => (replica.pair = (await replica.source.read()).pair ?? replica.pair)),
          );
          for (const { pair } of replicas.filter((replica) => replica.pair))
            expect(bundles().map((bundle) => issuerIn(bundle, pair.leaf))).not.toContain(undefined);
          vi.advanceTimersByTime(5000);
        }
        expect(replicas[0].pair.cert).toBe(replicas[1].pair.cert);
        return replicas[0].pair.cert;
      }
      await use({ settle, trusted: () => parseBundle(bundles()[0]).length, objects });
    }),
  );
}

test('replicas agree on one certificate, renew it after two thirds of its life, and drop the old CA an hour later', () =>
  withReplicas(async ({ settle, trusted }) => {
    const first = await settle();
    expect([await settle(19 * DAY_MS), trusted()]).toEqual([first, 1]);
    const second = await settle(DAY_MS);
    expect([second === first, trusted()]).toEqual([false, 2]);
    expect([await settle(3_600_000), trusted()]).toEqual([second, 1]);
  }));

test("a deleted Secret is made again as the release's, and no replica is distrusted meanwhile", () =>
  withReplicas(async ({ settle, objects }) => {
    const first = await settle();
    objects.pop();
    const second = await settle();
    expect(second).not.toBe(first);
    expect(objects.at(-1)).toMatchObject({
      type: 'Opaque',
      metadata: { name: 'tls', annotations: { 'meta.helm.sh/release-name': 'guard' } },
      data: { 'tls.crt': btoa(second) },
    });
  }));
