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

/** In any of kubectl's spellings: `deploy`, `Deployment`, `deployments.v1.apps`, or with the start of the group. */
export function kindNamed(spelling: string): NamedResource | undefined {
  const [word, ...rest] = spelling.toLowerCase().split('.');
  const suffix = rest.join('.');
  return TARGET_KINDS.find(
    ({ kind, resource, group, version }) =>
      [kind.toLowerCase(), resource, SHORT_NAMES[resource]].includes(word) &&
      (group.startsWith(suffix) || suffix === `${version}.${group}`),
  );
}
