import type { X509Certificate } from 'node:crypto';
import { CertificateError, expiryOf, issuerIn, parseBundle, parsePair, type Pair } from './pair.js';

/** What the Secret holds. `bundle` has the pair's CA first, then those that replicas may still be serving under. */
export interface Generation {
  pair: Pair;
  authority: X509Certificate;
  bundle: string;
}

export type SecretFiles = Partial<Record<string, string>>;

const HOUR_MS = 3_600_000;

/** Throws a CertificateError that says why these files cannot serve `host`. */
export function readGeneration(files: SecretFiles, host: string, now: number): Generation {
  const pair = parsePair(files['tls.crt'] ?? '', files['tls.key'] ?? '', now);
  if (!pair.leaf.checkHost(host)) throw new CertificateError(`tls.crt is not for ${host}`);
  const bundle = files['ca.crt'] ?? '';
  const authority = issuerIn(bundle, pair.leaf);
  if (!authority || expiryOf(authority) <= now) throw new CertificateError('ca.crt holds no valid issuer of tls.crt');
  return { pair, authority, bundle };
}

/** By the certificate's own lifetime, so that replicas with different settings agree during an upgrade. */
export function isDueForRenewal({ pair: { leaf } }: Generation, now: number): boolean {
  const start = Date.parse(leaf.validFrom);
  return now >= start + ((expiryOf(leaf) - start) * 2) / 3;
}

/**
 * What `ca.crt` should hold, for a replica that has served under `inUse` for `servedMs`. Its CA has to stay trusted until
 * it has moved on, even if the Secret was put back from a backup. Older CAs go after an hour, which gives a replica that
 * is cut off from the API server time to follow. A short-lived one goes after a quarter of its life, before the next
 * renewal.
 */
export function wantedBundle({ authority, bundle }: Generation, inUse: X509Certificate, servedMs: number): string {
  const trusted = parseBundle(bundle).map(String);
  if (!trusted.includes(String(inUse))) return [...trusted, String(inUse)].join('');
  const overlapMs = Math.min(HOUR_MS, (expiryOf(authority) - Date.parse(authority.validFrom)) / 4);
  const isRetiring = trusted.length > 1 && String(inUse) === String(authority) && servedMs >= overlapMs;
  return isRetiring ? String(authority) : bundle;
}

/** A new pair under a new CA. `inUse` are the CAs that replicas serve under until they have moved to it. */
export async function renew(
  host: string,
  lifetimeMs: number,
  inUse: readonly X509Certificate[],
  now: number,
): Promise<Record<string, string>> {
  // Loaded only now, because most replicas never issue a certificate.
  const { issue } = await import('./issue.js');
  // Backdated for an API server whose clock is behind.
  const notBefore = new Date(now - Math.min(HOUR_MS, lifetimeMs / 10));
  const { ca, cert, key } = await issue([host], notBefore, new Date(now + lifetimeMs));
  const kept = new Set(inUse.filter((authority) => expiryOf(authority) > now).map(String));
  return { 'tls.crt': cert, 'tls.key': key, 'ca.crt': [ca, ...kept].join('') };
}
