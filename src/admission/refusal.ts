import {
  describeFinding,
  EXEMPT,
  EXEMPT_UNTIL,
  type Context,
  type Evaluation,
  type Finding,
  type Workload,
} from '../policy/index.js';

const MAX_LISTED = 10;
/** A Rollout's template is not validated, and the way out is pasted into a shell. */
const SAFE_WORD = /^[\w.:-]{1,253}$/;

interface Refusal {
  denied: Finding[];
  workload: Workload;
  context: Context;
  waiver: Evaluation['waiver'];
  isUpdate: boolean;
}

/** The findings, then the way out. */
export function describeRefusal(refusal: Refusal): string {
  const { denied } = refusal;
  const lines = denied.slice(0, MAX_LISTED).map(describeFinding);
  if (denied.length > MAX_LISTED) lines.push(`and ${denied.length - MAX_LISTED} more`);
  return [...lines, wayOut(refusal)].join('\n');
}

function wayOut({ denied, workload, context, waiver, isUpdate }: Refusal): string {
  const namesContainers =
    denied.length <= MAX_LISTED && denied.every(({ container }) => SAFE_WORD.test(container.name));
  if (!context.policy.allowAnnotations) return policyExemption(denied, context.namespace, namesContainers);

  // An exemption that is already there has to survive the paste, and a stale date would void the new one.
  const { exempt, isVoided } = waiver;
  const kept = [...exempt].filter((entry) => SAFE_WORD.test(entry)).slice(0, 10 * MAX_LISTED);
  const added = denied.map(({ rule, container }) => (namesContainers ? `${rule}:${container.name}` : rule));
  const value = [...new Set([...kept, ...added])].join(',');
  if (isUpdate) {
    const target = `${workload.groupKind.toLowerCase()}/${shellWord(workload.name)} -n ${shellWord(context.namespace)}`;
    const command = `kubectl annotate ${target} --overwrite ${EXEMPT}=${value}${isVoided ? ` ${EXEMPT_UNTIL}-` : ''}`;
    return `To go ahead anyway, as for a rollback, run this and try again:\n  ${command}`;
  }
  const place = workload.kind === 'Pod' ? 'the Pod' : 'the Pod template';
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
