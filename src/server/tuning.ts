import { setFlagsFromString } from 'node:v8';

/** Settings of the whole process that suit a server whose work is all short-lived. */
export function tuneProcess(): void {
  // Nothing of a review lasts. After a few huge ones V8 would conclude otherwise, put every later review straight into
  // the old generation, and collect the whole heap many times a second.
  setFlagsFromString('--no-allocation-site-pretenuring');
  // The default of 8 KiB is used up by every other review, and a body of over half of that gets memory of its own.
  Buffer.poolSize = 64 * 1024;
}
