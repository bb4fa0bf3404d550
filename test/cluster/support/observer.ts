import { probeguard } from '../../support/process.js';
import { read } from './api.js';
import { askPod, podsOf } from './kubectl.js';
import { definition } from './programs.js';
import { HOME, OBSERVER } from './release.js';

export const observerPod = async () => (await podsOf(HOME, OBSERVER))[0];
export const metrics = async () => askPod(await observerPod(), 8080, '/metrics');
export const probeReport = (ns: string, name: string, kind = 'deployment') =>
  read(`/apis/probeguard.dev/v1alpha1/namespaces/${ns}/probereports/${kind}-${name}`);

/** The sum of the series whose lines start like this. */
export const sumOf = (text: string, start: string) =>
  text.split('\n').reduce((sum, line) => sum + (line.startsWith(start) ? Number(line.split(' ').at(-1)) : 0), 0);

export async function why(ns: string, ...args: string[]) {
  const { code, stdout } = await probeguard(['why', ...args, '-n', ns, '-o', 'json']);
  const printed = JSON.parse(stdout);
  const causes = printed.findings.filter(({ basis }: any) => basis !== 'spec');
  return { code, ...printed, causes, rules: causes.map(({ rule }: any) => rule) };
}

/** The Events that the observer has sent about a workload. */
export async function announcements(ns: string, name: string): Promise<any[]> {
  return (await read(`/api/v1/namespaces/${ns}/events?fieldSelector=source=probeguard,involvedObject.name=${name}`))
    .items;
}

// The fields of the published CRDs of kubernetes-sigs/wg-policy-prototypes and openreports/reports-api, restated.
// The API server drops any other field, so a test that reads a report back sees only what the schema allows.
const text = { type: 'string' };
const integer = { type: 'integer' };
const object = (properties: object, required?: string[]) => ({ type: 'object', properties, required });
const each = (keys: string, schema: object) => Object.fromEntries(keys.split(' ').map((key) => [key, schema]));
const reference = object(each('apiVersion fieldPath kind name namespace resourceVersion uid', text));
const OUTCOMES = 'pass fail warn error skip';
const result = object(
  {
    ...each('category message policy rule source', text),
    properties: { type: 'object', additionalProperties: text },
    resources: { type: 'array', items: reference },
    result: { ...text, enum: OUTCOMES.split(' ') },
    scored: { type: 'boolean' },
    severity: { ...text, enum: ['critical', 'high', 'low', 'medium', 'info'] },
    timestamp: object(each('nanos seconds', integer), ['nanos', 'seconds']),
  },
  ['policy'],
);
const REPORT = object({
  scope: reference,
  summary: object(each(OUTCOMES, integer)),
  results: { type: 'array', items: result },
});

export const POLICY_REPORT_CRDS = [
  definition('PolicyReport', 'wgpolicyk8s.io', 'v1alpha2'),
  definition('Report', 'openreports.io', 'v1alpha1'),
].map((crd) => {
  const versions = [{ ...crd.spec.versions[0], schema: { openAPIV3Schema: REPORT } }];
  return { ...crd, spec: { ...crd.spec, versions } };
});
