import type { Context } from '../policy/evaluate.js';
import type { Subject } from '../policy/subject.js';
import { SKIPPED, type Decision } from './decision.js';
import { judge } from './judge.js';
import { describeRefusal } from './refusal.js';
import { warningsFor } from './warnings.js';

/** Judges a Pod as mutation left it, or a workload's template as its Pods will be. */
export function validate(subject: Subject, context: Context, old?: Subject): Decision {
  const isPod = subject.kind === 'Pod';
  if (!isPod && subject.controller) return SKIPPED;

  // What a Pod lacks by now, it will never get.
  const { findings, notices } = judge(subject, context, { old, isFinal: isPod });
  const denied = findings.filter(({ action }) => action === 'deny');
  const warnings = warningsFor(
    findings.filter(({ action }) => action !== 'deny'),
    notices,
  );
  const decision = { ...SKIPPED, subject, findings, warnings };
  if (denied.length === 0) return { ...decision, outcome: warnings.length > 0 ? 'warned' : 'allowed' };
  return { ...decision, outcome: 'refused', refusal: describeRefusal(denied, subject, context, old) };
}
