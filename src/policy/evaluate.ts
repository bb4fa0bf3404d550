import { ceilingOf, milder, type Action, type Mode } from './actions.js';
import { isExempt, readAnnotations, type Annotated } from './annotations.js';
import { applyEdit, type Change, type Edit } from './changes.js';
import { covers, exemptionsFor } from './exemptions.js';
import { matchesAny } from './glob.js';
import type { Container, Pod } from './pod.js';
import { readRecord } from './record.js';
import type { Finding, Problem, Rule, RuleSettings, Surroundings } from './rule.js';
import { RULES } from './rules/index.js';
import { matchesPod, settingsOf, type Exemption, type Policy } from './settings.js';
import { quote } from './text.js';
import { whyInvalid } from './validity.js';

/** Everything beside the Pod that a decision depends on. */
export interface Context {
  policy: Policy;
  mode: Mode;
  namespace: string;
  /** YYYY-MM-DD, in UTC. */
  today: string;
}

/** What may be done to this Pod, whatever the policy would like. */
export interface Powers {
  mayPatch(edits: readonly Edit[]): boolean;
  mayRefuse(rule: string, container: string): boolean;
}

export const always = (): boolean => true;
export const never = (): boolean => false;

export interface Evaluation {
  findings: Finding[];
  /** All that the patches change, in order. Injected containers have changes without a finding. */
  changes: Change[];
  /** What an earlier pass changed, as far as the spec bears it out. */
  recorded: Change[];
  /** What is wrong outside the rules, such as an annotation with a bad value. */
  notices: string[];
  /** The Pod with the changes made. */
  patched: Pod;
}

interface Pass extends Surroundings, Powers {
  injected: ReadonlySet<Container>;
  annotated: Annotated;
  exemptions: Exemption[];
  ceiling: Action;
  findings: Finding[];
  changes: Change[];
}

export function evaluate(original: Pod, context: Context, powers: Powers): Evaluation {
  const { policy, mode, namespace, today } = context;
  if (mode === 'disabled') return { findings: [], changes: [], recorded: [], notices: [], patched: original };

  const pod = { ...original, containers: original.containers.map((container) => ({ ...container })) };
  const invalid = whyInvalid(pod);
  const recorded = readRecord(pod);
  const annotated = readAnnotations(pod.annotations, policy.allowAnnotations, today);
  const injected = new Set(pod.containers.filter(({ name }) => matchesAny(policy.injectedContainers, name)));
  const pass: Pass = {
    pod,
    ownContainers: pod.containers.filter((container) => !injected.has(container)),
    originalGraceSeconds: recorded.find((change) => !change.container)?.old ?? pod.gracePeriodSeconds,
    mayPatch: (edits) => invalid === undefined && powers.mayPatch(edits),
    mayRefuse: (rule, container) => powers.mayRefuse(rule, container),
    injected,
    annotated,
    exemptions: exemptionsFor(policy, pod, namespace, today),
    ceiling: ceilingOf(mode),
    findings: [],
    changes: [],
  };

  const overrides = policy.overrides.filter((override) => matchesPod(override, namespace, pod.labels));
  const layers = [policy.rules, ...overrides.map(({ rules }) => rules), annotated.rules];
  for (const rule of RULES) applyRule(rule, settingsOf(rule, layers), pass);

  const notices = invalid ? [`nothing is patched, because ${invalid}`, ...annotated.notices] : annotated.notices;
  return { findings: pass.findings, changes: pass.changes, recorded, notices, patched: pod };
}

function applyRule(rule: Rule, settings: RuleSettings, pass: Pass): void {
  if (settings.action === 'disabled') return;
  for (const container of pass.pod.containers) {
    const problem = isInScope(rule, container, pass) ? rule.check(container, pass, settings) : undefined;
    if (!problem) continue;
    const isOwn = !pass.injected.has(container);
    const wanted = milder(milder(settings.action, pass.ceiling), problem.atMost ?? 'deny');
    const refuses = wanted === 'deny' && isOwn && pass.mayRefuse(rule.id, container.name);
    const patch = !refuses && wanted !== 'warn' ? applyPatch(rule, problem, pass) : undefined;
    if (!isOwn) continue;
    const action = refuses ? 'deny' : patch ? 'patch' : 'warn';
    const message = `container ${quote(container.name)} ${problem.message}`;
    pass.findings.push({ rule: rule.id, action, container, message, fix: problem.fix, patch });
  }
}

function isInScope(rule: Rule, container: Container, pass: Pass): boolean {
  if (rule.scope === 'serving' && (container.isSidecar || pass.pod.runsOnce)) return false;
  if (pass.injected.has(container) && !rule.patchesInjected?.(container)) return false;
  if (isExempt(pass.annotated, rule.id, container.name)) return false;
  return !pass.exemptions.some((exemption) => covers(exemption, rule.id, container));
}

function applyPatch(rule: Rule, { patch }: Problem, pass: Pass): Finding['patch'] {
  if (!patch || !pass.mayPatch(patch.edits)) return undefined;
  const changes = patch.edits.map((edit) => ({ rule: rule.id, ...edit }));
  for (const change of changes) applyEdit(change, pass.pod);
  pass.changes.push(...changes);
  return { summary: patch.summary, changes };
}
