import { createPrivateKey, X509Certificate } from 'node:crypto';
import { createSecureContext } from 'node:tls';

/** A certificate with its key, both as PEM. */
export interface Pair {
  cert: string;
  key: string;
  leaf: X509Certificate;
}

export class CertificateError extends Error {}

/** Throws a CertificateError unless a server could use this pair now. */
export function parsePair(cert: string, key: string, now: number): Pair {
  const leaf = attempt(() => new X509Certificate(cert), 'tls.crt holds no certificate');
  const privateKey = attempt(() => createPrivateKey(key), 'tls.key holds no private key');
  if (!leaf.checkPrivateKey(privateKey)) throw new CertificateError('tls.key does not belong to tls.crt');
  if (now >= expiryOf(leaf)) throw new CertificateError(`tls.crt expired on ${leaf.validTo}`);
  if (now < Date.parse(leaf.validFrom)) throw new CertificateError(`tls.crt is not valid before ${leaf.validFrom}`);
  attempt(() => createSecureContext({ cert, key }), 'tls.crt has a broken chain, or its key is too weak');
  return { cert, key, leaf };
}

export function expiryOf(certificate: X509Certificate): number {
  return Date.parse(certificate.validTo);
}

/** The certificates of a PEM bundle that can be read. */
export function parseBundle(bundle: string): X509Certificate[] {
  return (bundle.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? []).flatMap((pem) => {
    try {
      return [new X509Certificate(pem)];
    } catch {
      return [];
    }
  });
}

export function issuerIn(bundle: string, leaf: X509Certificate): X509Certificate | undefined {
  return parseBundle(bundle).find((authority) => leaf.checkIssued(authority) && leaf.verify(authority.publicKey));
}

function attempt<Result>(action: () => Result, failure: string): Result {
  try {
    return action();
  } catch (cause) {
    throw new CertificateError(failure, { cause });
  }
}
