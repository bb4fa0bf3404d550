import { isExempt, readAnnotations } from '../policy/annotations.js';
import { always, evaluate, never, type Context, type Powers } from '../policy/evaluate.js';
import { valueAt } from '../policy/json.js';
import { WORKLOAD_KINDS, type Subject } from '../policy/subject.js';

// Who is patched and who is refused. A refusal has to reach a person, and must never hold up what already runs.

/** For an object that is created, or updated from `old`. A workload's patches are those that its Pods will get. */
export function powersOver(subject: Subject, context: Context, old?: Subject): Powers {
  const { controller } = subject;
  if (controller) {
    // Some operators delete a Pod that differs from the one they asked for.
    const ownerAccepts = [WORKLOAD_KINDS, context.policy.patchOwners].some((kinds) =>
      kinds.includes(controller.groupKind),
    );
    return { mayPatch: () => subject.kind !== 'Pod' || ownerAccepts, mayRefuse: never };
  }
  if (subject.kind === 'Pod') return { mayPatch: always, mayRefuse: always };
  return { mayPatch: always, mayRefuse: old && isFailing(old) ? never : refusalOfWorkload(subject, context, old) };
}

function refusalOfWorkload(subject: Subject, context: Context, old: Subject | undefined): Powers['mayRefuse'] {
  // The old annotations count too: `kubectl rollout undo` replaces them with those of the revision it goes back to.
  const waivers = (old ? [subject, old] : [subject]).map(({ annotations }) =>
    readAnnotations(annotations, context.policy.allowAnnotations, context.today),
  );
  const before = old ? evaluate(old.pod, context, { mayPatch: always, mayRefuse: always }).findings : [];
  const deniedBefore = new Set(
    before.filter(({ action }) => action === 'deny').map(({ rule, container }) => `${rule}:${container.name}`),
  );
  return (rule, container) =>
    !deniedBefore.has(`${rule}:${container}`) && !waivers.some((waiver) => isExempt(waiver, rule, container));
}

/** Whether the status shows an unavailable replica. The update may then be the rollback that ends an outage. */
function isFailing({ kind, object }: Subject): boolean {
  const count = (section: string, field: string): number | undefined => {
    const value = valueAt(object, [section, field]);
    return typeof value === 'number' ? value : undefined;
  };
  if (kind === 'Deployment') return (count('status', 'unavailableReplicas') ?? 0) > 0;
  if (kind === 'DaemonSet') return (count('status', 'numberUnavailable') ?? 0) > 0;
  // The other kinds count only what is available, and `status.replicas` leaves out Pods that could not be created.
  const isObserved = valueAt(object, ['status', 'observedGeneration']) !== undefined;
  const wanted = Math.max(count('status', 'replicas') ?? 0, (isObserved && count('spec', 'replicas')) || 0);
  return (count('status', 'availableReplicas') ?? count('status', 'readyReplicas') ?? 0) < wanted;
}
