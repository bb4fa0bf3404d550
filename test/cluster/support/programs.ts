import { readFileSync } from 'node:fs';
import { IMAGE } from './kubectl.js';

/** Without a request, other Pods can keep a container from the CPU for many seconds. */
export const FAIR_SHARE = { resources: { requests: { cpu: '20m' } } };

/** The fields of a container that runs one of test/cluster/programs. */
export function program(name: string, settings: Record<string, string | number> = {}) {
  return {
    image: IMAGE,
    command: ['node', '--input-type=module', '-e', readFileSync(`test/cluster/programs/${name}.js`, 'utf8')],
    env: Object.entries(settings).map(([key, value]) => ({ name: key, value: String(value) })),
    ...FAIR_SHARE,
  };
}

/** Enough of a custom resource's definition for the API server to store it. */
export function definition(kind: string, group: string, version: string) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}`, labels: { 'probeguard-test': 'true' } },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, plural },
      versions: [{ name: version, served: true, storage: true, schema }],
    },
  };
}

export function service(name: string, port = 8080) {
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name },
    spec: { selector: { app: name }, ports: [{ port }] },
  };
}
