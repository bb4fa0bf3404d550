import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parsePair } from './pair.js';
import type { CertificateSource } from './source.js';

/** Polled, because the kubelet renews a mounted Secret by swapping a link, which file watchers miss. */
const POLL_MS = 2000;

/** A folder with `tls.crt` and `tls.key` that something else keeps fresh. */
export function directorySource(directory: string): CertificateSource {
  const read = (name: string): Promise<string> => readFile(join(directory, name), 'utf8');
  return {
    read: async () => ({
      pair: parsePair(await read('tls.crt'), await read('tls.key'), Date.now()),
      events: [],
      nextMs: POLL_MS,
    }),
  };
}
