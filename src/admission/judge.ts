import { readAnnotations } from '../policy/annotations.js';
import { evaluate, never, type Context, type Evaluation } from '../policy/evaluate.js';
import type { Subject } from '../policy/subject.js';
import { powersOver } from './powers.js';

interface Circumstances {
  /** What an update replaces. */
  old?: Subject;
  /** Whether it is too late for any patch. */
  isFinal?: boolean;
}

/** What admission makes of an object. The webhook, `check` and `audit` all ask here. */
export function judge(subject: Subject, context: Context, { old, isFinal }: Circumstances = {}): Evaluation {
  const powers = powersOver(subject, context, old);
  const evaluation = evaluate(subject.pod, context, isFinal ? { ...powers, mayPatch: never } : powers);
  if (subject.kind === 'Pod' || context.mode === 'disabled') return evaluation;
  return { ...evaluation, notices: [...evaluation.notices, ...ownAnnotationNotices(subject, context)] };
}

/** On a workload's own metadata, only an exemption has a meaning. */
function ownAnnotationNotices({ annotations }: Subject, { policy, today }: Context): string[] {
  const { notices, rules } = readAnnotations(annotations, policy.allowAnnotations, today);
  const misplaced = Object.keys(rules).map(
    (rule) => `the annotation for ${rule} is ignored: it belongs on the Pod template, not on the workload`,
  );
  return [...notices, ...misplaced];
}
