// Loaded into the server ahead of its own code, to break it from inside when a test sends SIGUSR2.
const FAULTS = {
  'blocked-loop': () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60_000),
  'wrong-sums': () => (Math.ceil = () => 1),
  'failing-code': () =>
    (Math.ceil = () => {
      throw new Error('a message with the secret hunter2');
    }),
};

process.on('SIGUSR2', FAULTS[new URL(import.meta.url).search.slice(1)]);
