import { readAnnotations } from '../policy/annotations.js';
import { evaluate, type Context } from '../policy/evaluate.js';
import type { Subject } from '../policy/subject.js';
import { SKIPPED, type Decision } from './decision.js';
import { powersOver } from './powers.js';
import { describeRefusal } from './refusal.js';
import { warningsFor } from './warnings.js';

/** Judges a Pod as mutation left it, or a workload's template as its Pods will be. */
export function validate(subject: Subject, context: Context, old?: Subject): Decision {
  const isPod = subject.kind === 'Pod';
  if (!isPod && subject.controller) return SKIPPED;

  // What a Pod lacks by now, it will never get.
  const powers = { ...powersOver(subject, context, old), mayPatch: !isPod };
  const { findings, notices } = evaluate(subject.pod, context, powers);
  const denied = findings.filter(({ action }) => action === 'deny');
  const warnings = warningsFor(
    findings.filter(({ action }) => action !== 'deny'),
    isPod ? notices : [...notices, ...workloadNotices(subject, context)],
  );
  const decision = { ...SKIPPED, subject, findings, warnings };
  if (denied.length === 0) return { ...decision, outcome: warnings.length > 0 ? 'warned' : 'allowed' };
  return { ...decision, outcome: 'refused', refusal: describeRefusal(denied, subject, context, old) };
}

/** What is wrong with the annotations on a workload's own metadata, where only an exemption has a meaning. */
export function workloadNotices({ annotations }: Subject, { policy, mode, today }: Context): string[] {
  if (mode === 'disabled') return [];
  const { notices, rules } = readAnnotations(annotations, policy.allowAnnotations, today);
  const misplaced = Object.keys(rules).map(
    (rule) => `the annotation for ${rule} is ignored: it belongs on the Pod template, not on the workload`,
  );
  return [...notices, ...misplaced];
}
