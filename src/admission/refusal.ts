import { EXEMPT, EXEMPT_UNTIL, readAnnotations } from '../policy/annotations.js';
import type { Context } from '../policy/evaluate.js';
import { describeFinding, type Finding } from '../policy/rule.js';
import type { Subject } from '../policy/subject.js';

const MAX_LISTED = 10;
/** A Rollout's template is not validated, and the way out is pasted into a shell. */
const SAFE_WORD = /^[\w.:-]{1,253}$/;

/** The findings, then the way out. */
export function describeRefusal(denied: Finding[], subject: Subject, context: Context, old?: Subject): string {
  const lines = denied.slice(0, MAX_LISTED).map(describeFinding);
  if (denied.length > MAX_LISTED) lines.push(`and ${denied.length - MAX_LISTED} more`);
  return [...lines, wayOut(denied, subject, context, old)].join('\n');
}

function wayOut(denied: Finding[], subject: Subject, context: Context, old: Subject | undefined): string {
  const namesContainers =
    denied.length <= MAX_LISTED && denied.every(({ container }) => SAFE_WORD.test(container.name));
  if (!context.policy.allowAnnotations) return policyExemption(denied, context.namespace, namesContainers);

  // An exemption that is already there has to survive the paste, and a stale date would void the new one.
  const { exempt, isVoided } = readAnnotations(old?.annotations ?? subject.pod.annotations, true, context.today);
  const kept = [...exempt].filter((entry) => SAFE_WORD.test(entry)).slice(0, 10 * MAX_LISTED);
  const added = denied.map(({ rule, container }) => (namesContainers ? `${rule}:${container.name}` : rule));
  const value = [...new Set([...kept, ...added])].join(',');
  if (old) {
    const target = `${subject.groupKind.toLowerCase()}/${shellWord(subject.name)} -n ${shellWord(context.namespace)}`;
    const command = `kubectl annotate ${target} --overwrite ${EXEMPT}=${value}${isVoided ? ` ${EXEMPT_UNTIL}-` : ''}`;
    return `To go ahead anyway, as for a rollback, run this and try again:\n  ${command}`;
  }
  const place = subject.kind === 'Pod' ? 'the Pod' : 'the Pod template';
  const renew = isVoided ? `renew ${EXEMPT_UNTIL} and ` : '';
  return `To go ahead anyway, ${renew}add this annotation to ${place}:\n  ${EXEMPT}: "${value}"`;
}

function policyExemption(denied: Finding[], namespace: string, namesContainers: boolean): string {
  const list = (items: string[]): string => JSON.stringify([...new Set(items)]);
  const containers = namesContainers ? `, containers: ${list(denied.map(({ container }) => container.name))}` : '';
  const entry = `{ namespaces: ${list([namespace])}${containers}, rules: ${list(denied.map(({ rule }) => rule))} }`;
  return `To go ahead anyway, have this added to the policy's exemptions:\n  - ${entry}`;
}

function shellWord(text: string): string {
  return SAFE_WORD.test(text) ? text : 'NAME';
}
