import { matchesAny, matchesGlob } from '../../base/glob.js';
import type { JsonObject } from '../../base/json.js';
import { RULES } from '../rules/index.js';
import type { Rule, RuleSettings } from '../rules/rule.js';
import type { Mode } from './actions.js';

/** What a policy file says about the rules, by rule id. Whatever it leaves out keeps its value. */
export type RuleAdjustments = Partial<Record<string, Partial<RuleSettings>>>;

export interface PodMatchers {
  namespaces?: string[];
  labels?: Record<string, string>;
}

export interface Override extends PodMatchers {
  rules: RuleAdjustments;
}

export interface Exemption extends PodMatchers {
  containers?: string[];
  images?: string[];
  /** Absent for every rule. */
  rules?: string[];
  reason?: string;
  /** The last day on which it holds. */
  until?: string;
}

export interface Policy {
  mode: Mode;
  rules: RuleAdjustments;
  allowAnnotations: boolean;
  injectedContainers: string[];
  patchOwners: string[];
  warnOnlyUsers: string[];
  overrides: Override[];
  exemptions: Exemption[];
}

export class PolicyError extends Error {}

export const DEFAULT_POLICY: Policy = {
  mode: 'enforce',
  rules: {},
  allowAnnotations: true,
  injectedContainers: ['istio-proxy', 'linkerd-proxy', 'daprd', 'vault-agent', 'queue-proxy'],
  patchOwners: [],
  warnOnlyUsers: ['system:serviceaccount:velero:*'],
  overrides: [],
  exemptions: [],
};

const RULE_DEFAULTS = new Map(
  RULES.map((rule) => {
    const options = Object.entries(rule.options).map(([name, option]) => [name, option.default] as const);
    return [rule, { action: rule.defaultAction, ...Object.fromEntries(options) }];
  }),
);

/** A rule's defaults under each layer in turn: a later layer wins, setting by setting. */
export function settingsOf(rule: Rule, layers: readonly RuleAdjustments[]): RuleSettings {
  let settings = RULE_DEFAULTS.get(rule) as RuleSettings;
  for (const layer of layers) {
    if (layer[rule.id]) settings = { ...settings, ...layer[rule.id] } as RuleSettings;
  }
  return settings;
}

export function matchesPod(matchers: PodMatchers, namespace: string, labels: JsonObject): boolean {
  if (matchers.namespaces && !matchesAny(matchers.namespaces, namespace)) return false;
  return Object.entries(matchers.labels ?? {}).every(([key, pattern]) => {
    const value = labels[key];
    return typeof value === 'string' && matchesGlob(pattern, value);
  });
}
