import { matchesAny } from '../../base/glob.js';
import { formatPath } from '../../base/json.js';
import { quote } from '../../base/text.js';
import { pathOf, writeField } from '../patch/fields.js';
import { readRecord } from '../patch/record.js';
import { copyOf, type Container, type Pod } from '../pod/pod.js';
import { whyInvalid } from '../pod/validity.js';
import { RULES } from '../rules/index.js';
import type { Problem, Rule, RuleSettings, Surroundings } from '../rules/rule.js';
import { ceilingOf, milder, type Action } from '../settings/actions.js';
import { isExempt, type Annotated } from '../settings/annotations.js';
import { coversRule, exemptionsFor } from '../settings/exemptions.js';
import { matchesPod, settingsOf, type Exemption } from '../settings/policy.js';
import type { Context, Evaluation, Finding } from './types.js';

/** What `evaluate` has worked out for one Pod. */
interface Terms {
  annotated: Annotated;
  mayPatch: boolean;
  lockedPaths?: ReadonlySet<string>;
  mayRefuse(rule: string, container: string): boolean;
}

type Outcome = Omit<Evaluation, 'waiver'>;

interface Run extends Surroundings {
  terms: Terms;
  isValid: boolean;
  injected: ReadonlySet<Container>;
  /** For each container. */
  exemptions: Exemption[][];
  ceiling: Action;
  outcome: Outcome;
}

/** Each rule on each container. A rule sees the patches of those before it. */
export function runRules(original: Pod, { policy, mode, namespace, today }: Context, terms: Terms): Outcome {
  const pod = copyOf(original);
  const invalid = whyInvalid(pod);
  const recorded = readRecord(pod);
  const notices = invalid ? [{ message: `nothing is patched, because ${invalid}` }] : [];
  const injected = new Set(pod.containers.filter(({ name }) => matchesAny(policy.injectedContainers, name)));
  const run: Run = {
    pod,
    ownContainers: pod.containers.filter((container) => !injected.has(container)),
    originalGraceSeconds: recorded.find((change) => !change.container)?.old ?? pod.gracePeriodSeconds,
    terms,
    isValid: invalid === undefined,
    injected,
    exemptions: pod.containers.map((container) => exemptionsFor(policy, { container, pod, namespace }, today)),
    ceiling: ceilingOf(mode),
    outcome: { findings: [], changes: [], blockedPaths: [], recorded, notices, patched: pod },
  };

  const overrides = policy.overrides.filter((override) => matchesPod(override, namespace, pod.labels));
  const layers = [policy.rules, ...overrides.map(({ rules }) => rules), terms.annotated.rules];
  for (const rule of RULES) applyRule(rule, settingsOf(rule, layers), run);
  return run.outcome;
}

function applyRule(rule: Rule, settings: RuleSettings, run: Run): void {
  if (settings.action === 'disabled') return;
  for (const container of run.pod.containers) {
    const problem = isInScope(rule, container, run) ? rule.check(container, run, settings) : undefined;
    if (!problem) continue;
    const isOwn = !run.injected.has(container);
    const wanted = milder(milder(settings.action, run.ceiling), problem.atMost ?? 'deny');
    const refuses = wanted === 'deny' && isOwn && run.terms.mayRefuse(rule.id, container.name);
    const patch = !refuses && wanted !== 'warn' ? applyPatch(rule, problem, run) : undefined;
    if (!isOwn) continue;
    const action = refuses ? 'deny' : patch ? 'patch' : 'warn';
    const path = rule.field ? [...container.path, rule.field] : container.path;
    const message = `container ${quote(container.name)} ${problem.message}`;
    run.outcome.findings.push({ rule: rule.id, action, container, path, message, fix: problem.fix, patch });
  }
}

function isInScope(rule: Rule, container: Container, run: Run): boolean {
  if (rule.scope === 'serving' && (container.isSidecar || run.pod.runsOnce)) return false;
  if (run.injected.has(container) && !rule.patchesInjected?.(container)) return false;
  if (isExempt(run.terms.annotated, rule.id, container.name)) return false;
  return !run.exemptions[container.index]?.some((exemption) => coversRule(exemption, rule.id));
}

function applyPatch(rule: Rule, { patch }: Problem, { pod, terms, isValid, outcome }: Run): Finding['patch'] {
  if (!patch || !terms.mayPatch || !isValid) return undefined;
  const { lockedPaths } = terms;
  const blocked = lockedPaths?.size && patch.edits.find((edit) => lockedPaths.has(formatPath(pathOf(edit, pod))));
  if (blocked) {
    outcome.blockedPaths.push(pathOf(blocked, pod));
    return undefined;
  }
  const changes = patch.edits.map((edit) => ({ rule: rule.id, ...edit }));
  for (const change of changes) writeField(change, pod, change.new);
  outcome.changes.push(...changes);
  return { summary: patch.summary, changes };
}
