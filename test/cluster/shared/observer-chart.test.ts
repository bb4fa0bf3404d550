import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { output, probeguard, run, withFolder } from '../../support/process.js';
import { must } from '../support/kubectl.js';
import { HOME, RELEASE } from '../support/release.js';

const EVERYTHING = {
  networkPolicy: { enabled: true },
  serviceMonitor: { enabled: true },
  prometheusRule: { enabled: true },
};

const template = (values: object, chart = 'charts/probeguard') =>
  output(run('helm', ['template', 'probeguard', chart, '-f', '-'], { input: JSON.stringify(values) }));
const render = async (values: object) => parseAllDocuments(await template(values)).map((document) => document.toJS());
const isObservers = ({ metadata }: any) => metadata.labels['app.kubernetes.io/name'] === 'probeguard-observer';

test('values that have no observer key, as --reuse-values brings them, give the defaults', () =>
  withFolder({}, async (folder) => {
    cpSync('charts/probeguard', folder, { recursive: true });
    const values = parse(readFileSync(`${folder}/values.yaml`, 'utf8'));
    writeFileSync(`${folder}/values.yaml`, stringify({ ...values, observer: undefined }));
    expect(await template({}, folder)).toBe(await template({}));
  }));

test("switched off, it leaves exactly the webhook's objects", async () => {
  const objects = await render(EVERYTHING);
  expect(objects.filter(isObservers).length).toBeGreaterThan(8);
  expect(await render({ ...EVERYTHING, observer: { enabled: false } })).toEqual(
    objects.filter((one) => !isObservers(one)),
  );
});

test("no selector of the webhook's picks the observer's Pod or Service, and each of its own does", async () => {
  const objects = await render({ ...EVERYTHING, podLabels: { 'app.kubernetes.io/name': 'probeguard' } });
  const { labels } = objects.find((one) => isObservers(one) && one.kind === 'Deployment').spec.template.metadata;
  const selecting = objects.filter(({ spec }) => spec?.selector ?? spec?.podSelector);
  expect(selecting).toHaveLength(9);
  for (const object of selecting) {
    const selector = object.spec.selector ?? object.spec.podSelector;
    const picks = Object.entries(selector.matchLabels ?? selector).every(([key, value]) => labels[key] === value);
    expect(picks, object.kind).toBe(isObservers(object));
  }
});

test('both Deployments pass `check`', async () => {
  const { stdout } = await probeguard(['check', '-', '--fail-on=warn'], { input: await template({}) });
  expect(stdout).toBe('2 workloads: no findings\n');
});

test('its account reads no Secret, and writes only Events and reports', async () => {
  const rules = async (account: string) =>
    (await must(`auth can-i --list --no-headers -n ${HOME} --as=system:serviceaccount:${HOME}:${account}`))
      .split('\n')
      .map((line) => line.replace(/ +/g, ' ').trim());
  const common = await rules('default');
  const own = (await rules(`${RELEASE}-observer`)).filter((rule) => !common.includes(rule));
  expect(own).toContain('pods [] [] [list watch]');
  expect(own.join('\n')).not.toMatch(/secret|configmap|\*|pods\//);
  const writing = own.filter((rule) => !/\[(list watch|get)\]$/.test(rule)).map((rule) => rule.split(' ')[0]);
  expect(writing.sort()).toEqual([
    'events',
    'policyreports.wgpolicyk8s.io',
    'probereports.probeguard.dev',
    'reports.openreports.io',
  ]);
});
