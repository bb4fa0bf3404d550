import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import * as make from '../../support/objects.js';
import { eventually, EXECUTABLE, probeguard, run, withFolder } from '../../support/process.js';
import * as k from '../support/kubectl.js';
import { program } from '../support/programs.js';
import { cleanUp, FAIL_CLOSED, HOME, install, RELEASE } from '../support/release.js';

const inDays = (days: number) => new Date(Date.now() + days * 86_400_000).toISOString().slice(0, 10);
const exempted = (name: string, days: number) =>
  make.pod(make.soundContainer(), {
    name,
    metadata: { annotations: { 'probeguard/exempt': 'shell-pid1', 'probeguard/exempt-until': inDays(days) } },
  });

let ns: string;
async function audit(...flags: string[]) {
  const result = await probeguard(['audit', '--format=json', ...flags]);
  const findings = result.stdout ? JSON.parse(result.stdout).findings : [];
  return { ...result, findings, brief: findings.map((f: any) => `${f.kind}/${f.name} ${f.rule} ${f.action}`) };
}

beforeAll(async () => {
  ns = await k.namespace('audit');
  const web = make.deployment(make.sharedEndpoint(program('app')));
  await k.mustApply(
    ns,
    { ...web, spec: { ...web.spec, replicas: 2 } },
    exempted('lapsed', -1),
    exempted('soon', 30),
    exempted('later', 32),
  );
  await k.readyPods(ns, 'app=web', 2);
});
afterAll(cleanUp);

test('before the install it uses the default policy, and says so', async () => {
  const { code, stderr, brief, findings } = await audit('-n', ns);
  expect(stderr).toContain('with the default policy, because probeguard is not installed');
  expect(code).toBe(1);
  expect(brief).toEqual([
    'Deployment/web shared-endpoint deny',
    'Deployment/web missing-startup-probe patch',
    'Deployment/web missing-prestop patch',
    'Pod/lapsed exemption-expiry warn',
    'Pod/soon exemption-expiry warn',
  ]);
  expect(findings[2]).toMatchObject({
    message: 'container "app" runs without a 5 s preStop sleep in 2 Pods',
    fix: `once probeguard is installed, kubectl rollout restart deployment/web -n ${ns}`,
  });
});

test('afterwards it uses the installed policy, and its restart command cures the Pods', async () => {
  const exemptions = [{ images: ['vendor/*'], reason: 'vendor image', until: inDays(3) }];
  await install({ ...FAIL_CLOSED, policy: { rules: { 'missing-prestop': { sleepSeconds: 6 } }, exemptions } });
  const { stderr, brief, findings } = await audit('-A');
  expect(stderr).toContain(`with the installed policy, from ConfigMap ${HOME}/${RELEASE}`);
  expect(stderr).toMatch(new RegExp(`left out, .*${HOME}`));
  expect(brief).toContain('Policy/exemptions[0] exemption-expiry warn');
  const { message, fix } = findings.find((f: any) => f.namespace === ns && f.rule === 'missing-prestop');
  expect(message).toContain('a 6 s preStop sleep');

  await k.must(fix.replace('kubectl ', ''));
  await eventually(async () => {
    const after = await audit('-n', ns);
    expect(after.brief.filter((line: string) => line.startsWith('Deployment'))).toEqual([
      'Deployment/web shared-endpoint deny',
    ]);
  });
});

test('with an account that may only list Pods, it names each missing permission and reports the rest', async () => {
  await k.must(`create role lister -n ${ns} --verb=list --resource=pods`);
  await k.must(`create rolebinding lister -n ${ns} --role=lister --serviceaccount=${ns}:default`);
  const { cluster } = parse(await k.must('config view --minify --flatten')).clusters[0];
  const token = await k.must(`create token default -n ${ns}`);
  const config = JSON.stringify({
    clusters: [{ name: 'c', cluster }],
    users: [{ name: 'u', user: { token: token.trim() } }],
    contexts: [{ name: 'narrow', context: { cluster: 'c', user: 'u', namespace: ns } }],
  });
  await withFolder({ config }, async (folder) => {
    const { code, stdout, stderr, brief } = await audit('--kubeconfig', `${folder}/config`, '--context', 'narrow');
    expect(code).toBe(2);
    expect(stderr).toContain(
      `the namespace ${ns} of narrow with the default policy, because the installed one cannot be read`,
    );
    expect(stderr).toMatch(/a permission is missing: .* cannot list resource "deployments"/);
    expect(JSON.parse(stdout).errors).toContainEqual(
      expect.objectContaining({ message: expect.stringContaining('"deployments"') }),
    );
    expect(brief).toContain('Pod/soon exemption-expiry warn');
    expect(readFileSync(`${folder}/config`, 'utf8')).toBe(config);
  });
});

test('it shows progress on a terminal, and only there', async () => {
  const asTerminal = ['--import=data:text/javascript,process.stderr.isTTY=true', EXECUTABLE, 'audit', '-n', ns];
  expect((await run(process.execPath, asTerminal)).stderr).toContain('reading pods');
  expect((await audit('-n', ns)).stderr).not.toContain('reading pods');
});

test('a mistyped namespace is an error, not a clean report', async () => {
  expect(await audit('-n', 'no-such')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('"no-such" not found'),
  });
});

test('a Pod with no controller is not to be deleted while its file would be refused', async () => {
  const lenient = await k.namespace('bare', 'warn');
  await k.mustApply(lenient, make.pod(make.sharedEndpoint()));
  const { fix } = (await audit('-n', lenient)).findings.find(({ action }: any) => action === 'patch');
  expect(fix).toContain('mend what would be refused, then delete and recreate it from its own file');
});
