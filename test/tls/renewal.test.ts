import { expect, test } from 'vitest';
import { parseBundle } from '../../src/tls/pair.js';
import { isDueForRenewal, readGeneration, renew, wantedBundle } from '../../src/tls/renewal.js';

const HOST = 'probeguard.guard.svc';
const NOW = Date.parse('2027-01-01T00:00:00Z');
const [MINUTE, DAY] = [60_000, 86_400_000];

const issued = (inUse: any[] = [], now = NOW) => renew(HOST, 300 * DAY, inUse, now);

test('the Secret holds these three keys', async () => {
  expect(Object.keys(await issued()).sort()).toEqual(['ca.crt', 'tls.crt', 'tls.key']);
});

test('a certificate is renewed after two thirds of its lifetime', async () => {
  const generation = readGeneration(await issued(), HOST, NOW);
  expect([199, 200].map((days) => isDueForRenewal(generation, NOW + days * DAY))).toEqual([false, true]);
});

test('the old CA is trusted beside the new one for an hour, unless it has expired', async () => {
  const { authority } = readGeneration(await issued(), HOST, NOW);
  const next = readGeneration(await issued([authority, authority]), HOST, NOW);
  expect(parseBundle(next.bundle).map(String)).toEqual([String(next.authority), String(authority)]);
  const bundleAfter = (minutes: number, inUse = next.authority) => wantedBundle(next, inUse, minutes * MINUTE);
  expect([bundleAfter(59), bundleAfter(60), bundleAfter(600, authority)]).toEqual([
    next.bundle,
    String(next.authority),
    next.bundle,
  ]);
  expect(parseBundle((await issued([authority], NOW + 301 * DAY))['ca.crt'])).toHaveLength(1);
});

test('each fault of a Secret is named', async () => {
  const [files, other] = [await issued(), await issued()];
  expect(() => readGeneration({}, HOST, NOW)).toThrow('tls.crt holds no certificate');
  expect(() => readGeneration({ ...files, 'tls.key': 'junk' }, HOST, NOW)).toThrow('tls.key holds no private key');
  expect(() => readGeneration({ ...files, 'tls.key': other['tls.key'] }, HOST, NOW)).toThrow('does not belong');
  expect(() => readGeneration({ ...files, 'ca.crt': other['ca.crt'] }, HOST, NOW)).toThrow('no valid issuer');
  expect(() => readGeneration(files, 'other.guard.svc', NOW)).toThrow('is not for other.guard.svc');
  expect(() => readGeneration(files, HOST, NOW + 300 * DAY)).toThrow('expired');
  expect(() => readGeneration(files, HOST, NOW - DAY)).toThrow('not valid before');
});

test('a Secret that is put back from a backup also trusts the CA in use', async () => {
  const [restored, { authority }] = [
    readGeneration(await issued(), HOST, NOW),
    readGeneration(await issued(), HOST, NOW),
  ];
  expect(wantedBundle(restored, authority, DAY)).toBe(String(restored.authority) + String(authority));
});
