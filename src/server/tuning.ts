import { createHook } from 'node:async_hooks';
import { setFlagsFromString } from 'node:v8';

const kept: object[] = [];

/** Settings of the whole process that suit a server whose work is all short-lived. */
export function tuneProcess(): void {
  // Nothing of a review lasts. After a few huge ones V8 would conclude otherwise, put every later review straight into
  // the old generation, and collect the whole heap many times a second.
  setFlagsFromString('--no-allocation-site-pretenuring');
  // The default of 8 KiB is used up by every other review, and a body of over half of that gets memory of its own.
  Buffer.poolSize = 64 * 1024;
  keepOneTick();
}

/**
 * While a server idles, V8 forgets the shape of `process.nextTick`'s objects unless one is alive. From then on it builds
 * each of them in its slowest way, and Node needs several for every request.
 */
function keepOneTick(): void {
  const hook = createHook({ init: (_id, _type, _trigger, resource) => void kept.push(resource) }).enable();
  process.nextTick(() => undefined);
  hook.disable();
}
