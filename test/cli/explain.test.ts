import { expect, test } from 'vitest';
import { admit } from '../support/admit.js';
import { exec, http, pod, sleepHook, slowStarter, soundContainer } from '../support/objects.js';
import { output, probeguard } from '../support/process.js';

const explain = (object: unknown) => output(probeguard(['explain', '-'], { input: JSON.stringify(object) }));

test.concurrent.each([
  [
    'an initial delay',
    { startupProbe: undefined, livenessProbe: http('/l', 80, { initialDelaySeconds: 15 }) },
    /as written .*killed after 35-45 s/,
  ],
  [
    'no probes',
    { startupProbe: undefined, livenessProbe: undefined, readinessProbe: undefined },
    /never killed.*all the while\n +never restarted/s,
  ],
  ['a port that does not resolve', { livenessProbe: http('/l', 'nowhere') }, /never restarted/],
  [
    'liveness that fails first',
    { readinessProbe: http('/r', 80, { failureThreshold: 9 }) },
    /=R +gets traffic until it restarts/,
  ],
  ['a sleep as long as the grace period', { lifecycle: sleepHook(30) }, /SIGTERM at 30 s, SIGKILL at 32 s/],
  [
    'a hook of unknown length',
    { lifecycle: { preStop: exec('drain') } },
    /SIGTERM when its hook ends\n +SIGKILL at 30 s/,
  ],
  [
    'tries that take longer than their period',
    { startupProbe: undefined, livenessProbe: http('/l', 80, { periodSeconds: 2, timeoutSeconds: 10 }) },
    /killed after 4-6 s\n +or 30 s if its tries time out\n.*killed after 298-300 s\n +or 1500 s if its tries time out/,
  ],
  ['a postponement', { startupProbe: undefined, livenessProbe: exec('a') }, /as patched .*killed after 320-330 s/],
])('with %s', async (_, fields, expected) => {
  expect(await explain(pod(soundContainer(fields)))).toMatch(expected);
});

test.each([http('/l'), exec('a')])(
  'a Pod from the cluster is explained as its file is, with the liveness probe %j',
  async (livenessProbe) => {
    const file = pod(slowStarter({ livenessProbe }));
    expect(await explain(admit(file).result)).toBe(await explain(file));
  },
);

test('hours of waiting still fit 80 columns', async () => {
  const slow = http('/', 80, { periodSeconds: 3600, failureThreshold: 10 });
  const container = soundContainer({
    startupProbe: slow,
    livenessProbe: slow,
    readinessProbe: slow,
    lifecycle: sleepHook(3600),
  });
  const text = await explain(pod(container, { spec: { terminationGracePeriodSeconds: 86_400 } }));
  expect(Math.max(...text.split('\n').map((line) => line.length))).toBeLessThanOrEqual(80);
});
