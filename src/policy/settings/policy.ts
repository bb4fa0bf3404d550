import { matchesAny, matchesGlob } from '../../base/glob.js';
import type { JsonObject } from '../../base/json.js';
import { RULES } from '../rules/index.js';
import type { Options, Rule, RuleSettings } from '../rules/rule.js';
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
  ownImages: string[];
  excludedNamespaces: string[];
  /** The team's own runbook. */
  helpUrl?: string;
  allowAnnotations: boolean;
  requireExemptReason: boolean;
  requireExemptUntil: boolean;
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
  ownImages: ['*'],
  excludedNamespaces: [],
  allowAnnotations: true,
  requireExemptReason: false,
  requireExemptUntil: false,
  injectedContainers: ['istio-proxy', 'linkerd-proxy', 'daprd', 'vault-agent', 'queue-proxy'],
  patchOwners: [],
  warnOnlyUsers: ['system:serviceaccount:velero:*'],
  overrides: [],
  exemptions: [],
};

const RULE_DEFAULTS = new Map(
  RULES.map((rule) => {
    const options = Object.entries(rule.options).map(([name, option]) => [name, option.default] as const);
    return [rule.id, { action: rule.defaultAction, ...Object.fromEntries(options) }];
  }),
);

/** A rule's defaults under each layer in turn: a later layer wins, setting by setting. */
export function settingsOf<Values extends Options>(
  rule: Rule<Values>,
  layers: readonly RuleAdjustments[],
): Values & RuleSettings {
  let settings = RULE_DEFAULTS.get(rule.id) as RuleSettings;
  for (const layer of layers) {
    if (layer[rule.id]) settings = { ...settings, ...layer[rule.id] } as RuleSettings;
  }
  return settings as Values & RuleSettings;
}

export function matchesPod(matchers: PodMatchers, namespace: string, labels: JsonObject): boolean {
  if (matchers.namespaces && !matchesAny(matchers.namespaces, namespace)) return false;
  return !matchers.labels || matchesLabels(matchers.labels, labels);
}

export function matchesLabels(patterns: Record<string, string>, labels: JsonObject): boolean {
  for (const key in patterns) {
    const value = labels[key];
    if (typeof value !== 'string' || !matchesGlob(patterns[key] ?? '', value)) return false;
  }
  return true;
}

export function isExcluded(policy: Policy, namespace: string): boolean {
  return matchesAny(policy.excludedNamespaces, namespace);
}

/** `acme/web` and `docker.io/acme/web` are one image, whichever of them the pattern is written for. */
export function isOwnImage({ ownImages }: Policy, image: string): boolean {
  if (matchesAny(ownImages, image)) return true;
  const short = image.replace(/^(index\.)?docker\.io\/(library\/)?/, '');
  const hasRegistry = /^([^/]*[.:][^/]*|localhost)\//.test(short);
  const full = `docker.io/${short.includes('/') ? '' : 'library/'}${short}`;
  return !hasRegistry && (matchesAny(ownImages, short) || matchesAny(ownImages, full));
}
