import { findKind } from '../pod/kinds.js';
import type { Workload } from '../pod/workload.js';
import type { Policy } from '../settings/policy.js';

// Who is patched and who is refused. A refusal has to reach a person, and must never hold up what already runs.

/** Some operators delete a Pod that differs from the one they asked for. A template's patches are its Pods'. */
export function acceptsPatches({ kind, controller }: Workload, policy: Policy): boolean {
  if (kind !== 'Pod' || !controller) return true;
  return findKind(controller.groupKind) !== undefined || policy.patchOwners.includes(controller.groupKind);
}

/** For an object that is created, or updated from `old`. What has an owner was written by a program, which cannot mend it. */
export function acceptsRefusal(workload: Workload, old: Workload | undefined): boolean {
  return !workload.isOwned && !(old && findKind(old.groupKind)?.isFailing(old.object));
}
