import { WORKLOAD_KINDS } from '../policy/index.js';
import { PODS, type Resource } from './list.js';

export type NamedResource = Resource & { kind: string };

/** What a command can be pointed at. */
export const TARGET_KINDS: readonly NamedResource[] = [PODS, ...WORKLOAD_KINDS];

export const SHORT_NAMES: Partial<Record<string, string>> = {
  pods: 'po',
  deployments: 'deploy',
  statefulsets: 'sts',
  daemonsets: 'ds',
  replicasets: 'rs',
  replicationcontrollers: 'rc',
  rollouts: 'ro',
  deploymentconfigs: 'dc',
};

/** In any of kubectl's spellings: `deploy`, `Deployment`, `deployments.apps` or `deployments.v1.apps`. */
export function kindNamed(spelling: string): NamedResource | undefined {
  const [word, ...suffix] = spelling.toLowerCase().split('.');
  return TARGET_KINDS.find(
    ({ kind, resource, group, version }) =>
      [kind.toLowerCase(), resource, SHORT_NAMES[resource]].includes(word) &&
      ['', group, `${version}.${group}`].includes(suffix.join('.')),
  );
}
