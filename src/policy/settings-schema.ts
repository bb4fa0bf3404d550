import { parse, YAMLError } from 'yaml';
import * as z from 'zod';
import { ACTIONS, MODES } from './actions.js';
import { formatPath, isObject, type Path } from './json.js';
import { MAX_SECONDS, type Option, type Rule } from './rule.js';
import { RULE_IDS, RULES } from './rules/index.js';
import { DEFAULT_POLICY, type Policy } from './settings.js';
import { printable } from './text.js';

export class PolicyError extends Error {}

function optionSchema(option: Option): z.ZodType {
  if (option.choices) return z.enum(option.choices);
  return typeof option.default === 'boolean' ? z.boolean() : z.int().min(1).max(MAX_SECONDS);
}

function ruleSchema(rule: Rule): z.ZodType {
  const options = Object.entries(rule.options).map(([name, option]) => [name, optionSchema(option)] as const);
  return z.strictObject({ action: z.enum(ACTIONS), ...Object.fromEntries(options) }).partial();
}

const rules = z.strictObject(Object.fromEntries(RULES.map((rule) => [rule.id, ruleSchema(rule).optional()])));
const names = z.array(z.string().min(1));
const podMatchers = { namespaces: names.optional(), labels: z.record(z.string(), z.string()).optional() };

const exemption = z.strictObject({
  ...podMatchers,
  containers: names.optional(),
  images: names.optional(),
  rules: z.array(z.enum([...RULE_IDS, 'all'])).optional(),
  reason: z.string().optional(),
  until: z.iso.date('expected a date such as 2027-06-30').optional(),
});

/** The one schema of the policy file. The chart's values.schema.json is generated from it. */
export const policySchema = z
  .strictObject({
    mode: z.enum(MODES),
    rules,
    allowAnnotations: z.boolean(),
    injectedContainers: names,
    patchOwners: z.array(z.string().regex(/^[A-Z][A-Za-z0-9]*(\.[a-z0-9-]+)*$/, 'expected Kind.group')),
    warnOnlyUsers: names,
    overrides: z.array(z.strictObject({ ...podMatchers, rules })),
    exemptions: z.array(exemption),
  })
  .partial();

/** Reads the text of a policy file. Throws a PolicyError that names each key at fault. */
export function parsePolicy(text: string): Policy {
  const result = policySchema.safeParse(readYaml(text) ?? {});
  if (!result.success) throw new PolicyError(result.error.issues.flatMap(describeIssue).join('; '));
  return { ...DEFAULT_POLICY, ...result.data } as Policy;
}

function readYaml(text: string): unknown {
  try {
    const policy: unknown = parse(text, { merge: true, logLevel: 'error' });
    // A section whose entries are all commented out is null. Deeper down null stays an error: an exemption would
    // otherwise lose a matcher and apply to everything.
    return isObject(policy) ? Object.fromEntries(Object.entries(policy).filter(([, value]) => value !== null)) : policy;
  } catch (error) {
    // The parser throws ReferenceError for an alias that is unknown or expands too far.
    if (!(error instanceof YAMLError || error instanceof ReferenceError)) throw error;
    throw new PolicyError(error.message.replace(/:?\n.*/s, ''));
  }
}

function describeIssue(issue: z.core.$ZodIssue): string[] {
  const path = issue.path as Path;
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.map((key) => `unknown key ${printable(formatPath([...path, key]))}`);
  }
  return [`${printable(formatPath(path)) || 'the policy'}: ${issue.message.replace(/^Invalid (input|option): /, '')}`];
}
