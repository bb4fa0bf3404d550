import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { admit, briefly, call } from '../support/admit.js';
import * as make from '../support/objects.js';
import { deployment, ownedBy, pod, sharedEndpoint, slowStarter, workload } from '../support/objects.js';

const WORKLOADS = [
  'Deployment',
  'StatefulSet',
  'DaemonSet',
  'ReplicaSet',
  'ReplicationController',
  'Rollout',
  'DeploymentConfig',
];
const badPod = (metadata = {}, spec = {}) => pod(sharedEndpoint(), { metadata, spec });
const from = (username: string) => ({ request: { userInfo: { username } } });
const withMetadata = (object: any, metadata: object) => ({ ...object, metadata: { ...object.metadata, ...metadata } });
const MIRROR = { annotations: { 'kubernetes.io/config.mirror': 'x' } };

test.each<[string, any, object, boolean, boolean]>([
  ['a Pod with no controller', badPod(), {}, true, true],
  [
    'a Pod with an owner that is no controller',
    badPod({ ownerReferences: [{ apiVersion: 'apps/v1', kind: 'ReplicaSet' }] }),
    {},
    true,
    false,
  ],
  ...WORKLOADS.map((kind): any => [`a Pod of a ${kind}`, badPod(ownedBy(kind)), {}, true, false]),
  ["an operator's Pod", badPod(ownedBy('StrimziPodSet')), {}, false, false],
  [
    'the same, in patchOwners',
    badPod(ownedBy('StrimziPodSet')),
    { policy: { patchOwners: ['StrimziPodSet.core.strimzi.io'] } },
    true,
    false,
  ],
  ["a Pod of another group's StatefulSet", badPod(ownedBy('StatefulSet', 'apps.kruise.io/v1beta1')), {}, false, false],
  ...WORKLOADS.map((kind): any => [`a new ${kind}`, workload(kind, sharedEndpoint()), {}, false, true]),
  [
    'a workload that has a controller',
    withMetadata(workload('ReplicaSet', sharedEndpoint()), ownedBy('Deployment')),
    {},
    false,
    false,
  ],
  [
    "a workload that an operator's installer owns",
    withMetadata(deployment(sharedEndpoint()), {
      ownerReferences: [{ kind: 'ClusterServiceVersion', controller: false }],
    }),
    {},
    false,
    false,
  ],
  ["a Pod with someone else's image", badPod(), { policy: { ownImages: ['registry.example/*'] } }, true, false],
  [
    'a Pod with an own image from Docker Hub',
    badPod(),
    { policy: { ownImages: ['docker.io/library/app:*'] } },
    true,
    true,
  ],
  ['a Pod in an excluded namespace', badPod(), { policy: { excludedNamespaces: ['sh*'] } }, false, false],
  [
    'a workload in an excluded namespace',
    deployment(sharedEndpoint()),
    { policy: { excludedNamespaces: ['shop'] } },
    false,
    false,
  ],
  ['a Pod from a restore', badPod(), from('system:serviceaccount:velero:velero'), false, false],
  [
    'a workload from a restore',
    deployment(sharedEndpoint()),
    from('system:serviceaccount:velero:velero'),
    false,
    false,
  ],
  ['a Job', workload('Job', sharedEndpoint()), {}, false, false],
  ["a Job's Pod", badPod(ownedBy('Job')), { policy: { patchOwners: ['Job.batch'] } }, false, false],
  ['a mirror Pod from a node', badPod(MIRROR), from('system:node:a'), false, false],
  ['a mirror Pod from anyone else', badPod(MIRROR), {}, true, true],
  ['an update of a Pod', badPod(), { request: { oldObject: badPod() } }, false, false],
  ['a subresource', badPod(), { request: { subResource: 'ephemeralcontainers' } }, false, false],
  ['a deletion', null, { request: { operation: 'DELETE', oldObject: badPod() } }, false, false],
])('%s', (_, object, setting, isPatched, isRefused) => {
  const result = admit(object, setting);
  expect({ isPatched: result.isPatched, isRefused: result.refusal !== undefined }).toEqual({ isPatched, isRefused });
});

test('a run-once Pod gets only the rules about its probes, and a plain init container none', () => {
  const container = sharedEndpoint({ command: ['sh', '-c', 'work'] });
  const spec = { restartPolicy: 'OnFailure', initContainers: [{ ...container, name: 'init' }] };
  expect(briefly(pod(container, { spec }))).toEqual(['shared-endpoint:app=deny', 'missing-startup-probe:app=patch']);
});

describe('an update of a workload', () => {
  const [good, bad] = [deployment(slowStarter()), deployment(sharedEndpoint())];
  const refusalOf = (object: any, oldObject: any, policy = {}) =>
    admit(object, { policy, request: { oldObject } }).refusal;
  const exempt = { annotations: { 'probeguard/exempt': 'shared-endpoint:app' } };

  test('is refused only for what is new', () => {
    expect(refusalOf(bad, bad)).toBeUndefined();
    const refusal = refusalOf(deployment([sharedEndpoint(), sharedEndpoint({ name: 'new' })]), bad);
    expect(refusal).toContain('container "new"');
    expect(refusal).not.toContain('container "app"');
  });

  test('gives the command that lifts the refusal', () => {
    expect(refusalOf(bad, good).split('\n')[2]).toBe(
      '  kubectl annotate deployment.apps/web -n shop --overwrite probeguard/exempt=shared-endpoint:app',
    );
  });

  test('keeps an exemption that is there in that command, and drops a date that would void it', () => {
    const annotated = (annotations: object) => refusalOf(bad, withMetadata(good, { annotations }));
    expect(annotated({ 'probeguard/exempt': 'shell-pid1' })).toMatch(/exempt=shell-pid1,shared-endpoint:app$/m);
    expect(annotated({ 'probeguard/exempt': 'all', 'probeguard/exempt-until': '2020-01-01' })).toMatch(
      /exempt=shared-endpoint:app probeguard\/exempt-until-$/m,
    );
  });

  test('goes through with an exemption on the old or the new metadata, and its Pods are still patched', () => {
    expect(refusalOf(bad, withMetadata(good, exempt))).toBeUndefined();
    expect(refusalOf(withMetadata(bad, exempt), good)).toBeUndefined();
    expect(briefly(withMetadata(bad, exempt))).toContain('shared-endpoint:app=patch');
  });

  test('names an override in the policy where annotations are not allowed', () => {
    const refusal = refusalOf(withMetadata(bad, exempt), good, { allowAnnotations: false });
    expect(refusal).toContain('- { namespaces: ["shop"], rules: { shared-endpoint: { action: patch } } }');
    const overrides = parse(refusal.split('\n')[2]);
    expect(briefly(bad, { policy: { overrides } })).toContain('shared-endpoint:app=patch');
  });

  test.each([
    ['Deployment', { unavailableReplicas: 1 }, false],
    ['Deployment', { replicas: 3, availableReplicas: 3 }, true],
    ['DaemonSet', { numberUnavailable: 1 }, false],
    ['DaemonSet', { numberAvailable: 3 }, true],
    ['StatefulSet', { replicas: 3, availableReplicas: 2 }, false],
    ['StatefulSet', { observedGeneration: 2, replicas: 2, availableReplicas: 2 }, false],
    ['StatefulSet', { observedGeneration: 2, replicas: 3, availableReplicas: 3 }, true],
    ['ReplicaSet', { replicas: 3 }, false],
    ['Rollout', { observedGeneration: 'abc', replicas: 4, availableReplicas: 3 }, false],
    ['Rollout', { replicas: 3, availableReplicas: 3, phase: 'Healthy' }, true],
    ['Rollout', { replicas: 3, availableReplicas: 3, abort: true }, false],
    ['Rollout', { replicas: 3, availableReplicas: 3, phase: 'Degraded' }, false],
  ])('of a %s with the status %j is refused: %s', (kind, status, isRefused) => {
    const old = workload(kind, slowStarter());
    const oldObject = { ...old, spec: { ...old.spec, replicas: 3 }, status };
    expect(refusalOf(workload(kind, sharedEndpoint()), oldObject) !== undefined).toBe(isRefused);
  });
});

describe('what the user reads', () => {
  test('a refusal gives the cure, then the safest way past, then ownImages, and promises no patch', () => {
    const { status, warnings } = call('validate', deployment(sharedEndpoint()));
    expect([status.code, warnings]).toEqual([403, undefined]);
    expect(status.message.split('\n')).toEqual([
      expect.stringMatching(/^shared-endpoint: .*; give liveness its own endpoint/),
      "To go ahead anyway, add this to the Deployment's own annotations, not its template's. Its Pods are then still patched:",
      '  probeguard/exempt: "shared-endpoint:app"',
      "If this is someone else's chart, have the policy name your own images. All others are then patched, and never refused:",
      '  ownImages: ["YOUR-REGISTRY/*"]',
    ]);
    expect(admit(pod(sharedEndpoint())).warnings).toEqual([]);
  });

  test('once ownImages is set, only a Helm release hears of it', () => {
    const refusalOf = (labels: object) =>
      admit(withMetadata(deployment(sharedEndpoint()), { labels }), { policy: { ownImages: ['app:*'] } }).refusal;
    expect(refusalOf({})).not.toContain('ownImages');
    expect(refusalOf({ 'app.kubernetes.io/managed-by': 'Helm' })).toMatch(
      /ownImages narrowed, so that it leaves out "app:1".$/,
    );
  });

  test("a refusal has the team's runbook, and the annotations that the policy requires", () => {
    const policy = {
      helpUrl: 'https://wiki.example/probes#shared',
      requireExemptReason: true,
      requireExemptUntil: true,
    };
    const attempt = (annotations: object) =>
      admit(withMetadata(deployment(sharedEndpoint()), { annotations }), { policy });
    const exempt = { 'probeguard/exempt': 'shared-endpoint', 'probeguard/exempt-until': '2027-07-01' };
    const { refusal, warnings } = attempt({ ...exempt, 'probeguard/exempt-reason': ' ' });
    expect(refusal).toContain("\nYour team's runbook: https://wiki.example/probes#shared\n");
    expect(refusal).toContain('\n  probeguard/exempt-reason: "REASON"\n  probeguard/exempt-until: "YYYY-MM-DD"\n');
    expect(warnings).toEqual([
      'annotation probeguard/exempt is ignored: the policy requires probeguard/exempt-reason beside it',
    ]);
    expect(attempt({ ...exempt, 'probeguard/exempt-reason': 'static page' }).refusal).toBeUndefined();
  });

  test("a Rollout's own name is one word of the command", () => {
    const named = (container: object) => workload('Rollout', container, { name: "x; touch 'y' #" });
    const { refusal } = admit(named(sharedEndpoint()), { request: { oldObject: named(make.soundContainer()) } });
    expect(refusal).toContain(`kubectl annotate 'rollout.argoproj.io/x; touch '\\''y'\\'' #' -n shop`);
  });

  test('routine patches share one line, after the graver warnings', () => {
    const containers = [slowStarter(), slowStarter({ name: 'web', command: ['sh', '-c', 'run'] })];
    expect(admit(deployment(containers)).warnings).toEqual([
      expect.stringMatching(/^shell-pid1: container "web"/),
      'probeguard will patch the Pods: a 300 s startup probe for "app", "web" (missing-startup-probe); a 5 s preStop sleep for "app", "web" (missing-prestop)',
    ]);
  });

  test('warnings fit what the API server passes on, and count the rest', () => {
    const containers = Array.from({ length: 100 }, (_, n) =>
      slowStarter({ name: `c${n}`, command: ['sh', '-c', 'run'] }),
    );
    const { warnings } = admit(pod(containers));
    expect(warnings.join('').length).toBeLessThan(4096 - 500);
    expect(warnings.at(-1)).toBe(`and ${100 - (warnings.length - 2)} more`);
  });

  test("a Rollout's container name never gets into the command", () => {
    const oldObject = workload('Rollout', make.soundContainer());
    const { refusal } = admit(workload('Rollout', sharedEndpoint({ name: '$(reboot)' })), { request: { oldObject } });
    expect(refusal).toMatch(/probeguard\/exempt=shared-endpoint$/m);
  });

  test('a Pod with more containers than the limit is let through unchecked', () => {
    const containers = Array.from({ length: 5001 }, (_, n) => ({ name: `c${n}` }));
    expect(call('mutate', pod(containers)).warnings).toEqual([
      'nothing is checked: spec.containers must be a list of at most 5000',
    ]);
  });

  test('a field of the wrong type is named, and the Pod is let through', () => {
    expect(call('mutate', pod(slowStarter({ livenessProbe: { periodSeconds: 'ten' } })))).toMatchObject({
      allowed: true,
      warnings: ['nothing is checked: spec.containers[0].livenessProbe.periodSeconds must be a whole number'],
    });
  });
});
