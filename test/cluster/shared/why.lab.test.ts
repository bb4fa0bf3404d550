// The observer leaves this namespace alone, and so does the webhook: `why` has only what any cluster has.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { eventually, output, probeguard, withFolder } from '../../support/process.js';
import { play, type Scenario } from '../support/incidents.js';
import * as k from '../support/kubectl.js';
import { why } from '../support/observer.js';

let ns: string;
beforeAll(async () => {
  ns = await k.namespace('why', 'disabled');
});
afterAll(k.deleteNamespaces);

test.concurrent.each<[Scenario, RegExp]>([
  ['restart-storm', /failed liveness probe/],
  ['killed-while-starting', /failed liveness probe/],
  ['prestop-failed', /PreStopHook failed/],
  ['out-of-memory', /OOMKilled/],
  ['crash', /exit code 3/],
])('it names %s, with the evidence and a change to make', async (rule, evidence) => {
  await play(ns, rule);
  await eventually(async () => {
    const answer = await why(ns, `deploy/${rule}`);
    expect(answer, JSON.stringify(answer.causes)).toMatchObject({
      code: 1,
      rules: [rule],
      measurements: [],
      unmeasured: [{ name: rule }],
    });
    expect(answer.causes[0]).toMatchObject({ kind: 'Deployment', container: 'app', fix: expect.stringMatching(/\w/) });
    expect(answer.causes[0].evidence.join('\n')).toMatch(evidence);
  }, 30);
  await k.must(`delete deployment ${rule} -n ${ns} --wait=false`);
});

test.concurrent('a Pod, a bare name and the namespace lead to the same workload', async () => {
  await play(ns, 'no-image');
  const [{ metadata }] = await k.podsOf(ns, 'app=no-image');
  for (const args of [[`pod/${metadata.name}`], ['deployments.apps', 'no-image'], ['no-image'], []]) {
    expect((await why(ns, ...args)).causes).toContainEqual(
      expect.objectContaining({ name: 'no-image', rule: 'image-pull' }),
    );
  }
});

test.concurrent.each([
  [['deploy/nothing', '-n', 'default'], 'deployments.apps "nothing" not found'],
  [['nothing', '-n', 'default'], 'no workload or Pod in default is named "nothing"'],
  [['-n', 'no-such-namespace'], 'namespaces "no-such-namespace" not found'],
])('why %j cannot look', async (args, message) => {
  expect(await probeguard(['why', ...args])).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
});

test.concurrent('without the permission to read Events, it does not say that all is well', async () => {
  const blind = await k.namespace('blind', 'disabled');
  await k.must(`create role pods -n ${blind} --verb=get,list --resource=pods,deployments,replicasets`);
  await k.must(`create rolebinding pods -n ${blind} --role=pods --user=on-call`);
  await k.must(`create deployment idle -n ${blind} --image=none --replicas=0`);
  const config = JSON.parse(await output(k.kubectl('config view --raw --flatten --minify -o json')));
  config.users[0].user.as = 'on-call';
  const answer = await withFolder({ config: JSON.stringify(config) }, (folder) =>
    probeguard(['why', 'deploy/idle', '-n', blind, `--kubeconfig=${folder}/config`]),
  );
  expect(answer).toMatchObject({ code: 2, stderr: expect.stringContaining('cannot list resource "events"') });
  expect(answer.stdout).not.toContain('nothing has gone wrong');
});
