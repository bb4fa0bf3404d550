import { describe, expect, test } from 'vitest';
import { describeFinding } from '../../src/policy/index.js';
import { RULE_IDS } from '../../src/policy/rules/index.js';
import { briefly, verdictOn } from '../support/admit.js';
import { exec, http, pod, sleepHook, soundContainer } from '../support/objects.js';

const shared = (liveness = {}, readiness = {}) => ({
  livenessProbe: http('/h', 80, liveness),
  readinessProbe: http('/h', 80, readiness),
});
const shell = (script: string, ...start: string[]) => ({
  command: [...(start.length > 0 ? start : ['sh', '-c']), script],
});
const hook = (...command: string[]) => ({ lifecycle: { preStop: exec(...command) } });
const noProbes = { startupProbe: undefined, livenessProbe: undefined, readinessProbe: undefined };

/** What differs from a sound container. `words` is the exact finding for the first one that fails. */
const FIXTURES: Record<string, { words: string; fails: Record<string, object>; passes: Record<string, object> }> = {
  'shared-endpoint': {
    words:
      'container "app" uses GET :80/h for liveness and readiness, so a slow dependency restarts every replica; give liveness its own endpoint, or raise its failureThreshold to 12',
    fails: { 'one path': shared(), 'one path, timed differently': shared({ periodSeconds: 30 }) },
    passes: {
      'startup shares with readiness': { startupProbe: http('/readyz') },
      'no readiness': { readinessProbe: undefined },
    },
  },
  'missing-startup-probe': {
    words:
      'container "app" has liveness and no startup probe, so a start slower than 45 s is killed again and again; add a startupProbe with the same handler',
    fails: {
      'liveness alone': { startupProbe: undefined, livenessProbe: http('/l', 80, { initialDelaySeconds: 15 }) },
      null: { startupProbe: null },
    },
    passes: { 'no liveness': noProbes },
  },
  'missing-prestop': {
    words:
      'container "app" has no preStop hook, so it gets SIGTERM before it has left its Service and rollouts drop requests; add lifecycle.preStop.sleep.seconds: 5 and as much terminationGracePeriodSeconds',
    fails: { 'no lifecycle': { lifecycle: undefined }, 'only postStart': { lifecycle: { postStart: exec('true') } } },
    passes: { 'a hook of any kind': { lifecycle: { preStop: http('/drain') } } },
  },
  'prestop-exceeds-grace': {
    words:
      'container "app" sleeps 30 s in preStop with a grace period of 30 s, so it is killed 2 s after SIGTERM; raise terminationGracePeriodSeconds to 30 plus the time it needs to shut down',
    fails: {
      native: { lifecycle: sleepHook(30) },
      exec: hook('/bin/sleep', '45'),
      'in a shell': hook('sh', '-c', 'sleep 1m && nginx -s quit'),
    },
    passes: {
      'a second to spare': { lifecycle: sleepHook(29) },
      'unknown length': hook('sh', '-c', 'sleep $N'),
      'no sleep': hook('drain', '60'),
    },
  },
  'shell-pid1': {
    words:
      'container "app" runs its program under a shell, so SIGTERM may never reach it and it is killed in mid-request; start the program with exec, or without the shell',
    fails: {
      'sh -c': shell('node app.js'),
      'script in args': { command: ['/bin/bash'], args: ['-ec', 'app'] },
      'through env, with options': shell('app', '/usr/bin/env', 'bash', '-eo', 'pipefail', '-c'),
      'exec only in a comment': shell('# then; exec it\napp'),
      'exec only redirects': shell('exec 2>&1; app'),
      "another program's exec": shell('bundle exec rails s'),
    },
    passes: {
      exec: shell('migrate && A=1 exec app'),
      'exec in a branch': shell('if true; then exec app; fi'),
      trap: shell('trap "kill $!" TERM\napp & wait'),
      'a script file': { command: ['sh', '/start.sh', '-c'] },
      'under an init': shell('app', 'tini', '--', 'sh', '-c'),
      'args alone': { args: ['sh', '-c', 'app'] },
    },
  },
  'hasty-liveness': {
    words:
      'container "app" fails liveness after 9 s, so a short pause restarts it; raise failureThreshold to at least 4',
    fails: {
      'a short window': { livenessProbe: http('/l', 80, { periodSeconds: 3 }) },
      'one failure': { livenessProbe: http('/l', 80, { periodSeconds: 60, failureThreshold: 1 }) },
    },
    passes: {
      'exactly 10 s': { livenessProbe: http('/l', 80, { periodSeconds: 5, failureThreshold: 2 }) },
      'zeros, which mean the defaults': { livenessProbe: http('/l', 80, { periodSeconds: 0, failureThreshold: 0 }) },
    },
  },
  'unknown-probe-port': {
    words:
      'container "app" does not declare the port "web" of its readinessProbe, so it never turns ready; add the name to this container\'s ports, or use the number',
    fails: {
      httpGet: { readinessProbe: http('/r', 'web') },
      tcpSocket: { livenessProbe: { tcpSocket: { port: 'web' } } },
    },
    passes: { declared: { readinessProbe: http('/r', 'web'), ports: [{ name: 'web', containerPort: 80 }] } },
  },
  'missing-readiness-probe': {
    words:
      'container "app" declares port 80 and the Pod has no readiness probe, so it gets traffic before it can serve; add a readinessProbe',
    fails: { 'a port': { ...noProbes, ports: [{ containerPort: 80 }] } },
    passes: { 'no port': noProbes, 'a startup probe': { readinessProbe: undefined, ports: [{ containerPort: 80 }] } },
  },
};

test('every rule has fixtures', () => {
  expect(Object.keys(FIXTURES)).toEqual(RULE_IDS);
});

describe.each(Object.entries(FIXTURES))('%s', (id, { words, fails, passes }) => {
  const findingsFor = (fields: object) => verdictOn(pod(soundContainer(fields))).findings;

  test('says what is wrong, what follows and the fix', () => {
    expect(findingsFor(Object.values(fails)[0]).map(describeFinding)).toEqual([`${id}: ${words}`]);
  });
  test.each(Object.entries(fails))('finds %s', (_, fields) => {
    expect(findingsFor(fields).map(({ rule }) => rule)).toEqual([id]);
  });
  test.each(Object.entries(passes))('passes %s', (_, fields) => {
    expect(findingsFor(fields)).toEqual([]);
  });
});

describe('patient liveness', () => {
  const actionFor = (fields: object, settings = {}) =>
    verdictOn(pod(soundContainer(fields)), { policy: { rules: { 'shared-endpoint': settings } } }).findings[0].action;

  test('starts at patientSeconds', () => {
    expect([11, 12].map((failureThreshold) => actionFor(shared({ failureThreshold })))).toEqual(['deny', 'warn']);
  });
  test('has to outlast readiness', () => {
    expect(actionFor(shared({ failureThreshold: 12 }, { failureThreshold: 12 }))).toBe('deny');
  });
  test('is no excuse without allowPatient', () => {
    expect(actionFor(shared({ failureThreshold: 12 }), { allowPatient: false })).toBe('deny');
  });
});

test("one container's readiness probe is enough for the Pod, but not an injected one's", () => {
  const app = soundContainer({ ...noProbes, ports: [{ containerPort: 80 }] });
  expect(briefly(pod([app, soundContainer({ name: 'other' })]))).toEqual([]);
  expect(briefly(pod([app, soundContainer({ name: 'istio-proxy' })]))).toEqual(['missing-readiness-probe:app=warn']);
});

test('require: always reports a container without liveness, with no patch', () => {
  const policy = { rules: { 'missing-startup-probe': { require: 'always' } } };
  expect(briefly(pod(soundContainer(noProbes)), { policy })).toEqual(['missing-startup-probe:app=warn']);
  expect(briefly(pod(soundContainer(noProbes), { spec: { restartPolicy: 'Never' } }), { policy })).toEqual([]);
});
