import { matchesAny } from '../../base/glob.js';
import { valueAt, type JsonObject } from '../../base/json.js';
import { listSome, quote } from '../../base/text.js';
import {
  applyOperations,
  asWritten,
  evaluate,
  findKind,
  operationsFor,
  operationsToWithdraw,
} from '../../policy/index.js';
import type { Container, Pod, Workload } from '../../policy/index.js';
import type { Template } from '../copy/template.js';
import { copyTemplate, type Copy } from '../copy/copy.js';
import { DrillError } from '../error.js';
import type { DrillOptions } from '../options.js';
import { planRequest, type PlannedRequest } from './request.js';
import { allowedSecondsOf, subjectOf, type Subject } from './subject.js';
import type { Terms } from './terms.js';

/** All that is settled before anything runs. */
export interface Plan extends Terms {
  workload: Workload;
  options: DrillOptions;
  subjects: Subject[];
  copy: Copy;
  graceSeconds: number;
  /** How long to wait for the Pod to run, and then for each container to pass. */
  timeoutSeconds: number;
  request: PlannedRequest | undefined;
}

/** A Pod's controller is never refused, so what would be refused is patched. */
export const AS_A_CONTROLLER = { patch: true, refuse: false };

const MIN_TIMEOUT_SECONDS = 600;
/** Waiting beyond the allowance gives a figure to commit. */
const OVERTIME_SECONDS = 60;

export function planDrill(workload: Workload, terms: Terms, options: DrillOptions): Plan {
  if (workload.pod.containers.length === 0) {
    throw new DrillError(
      `${workload.kind} ${workload.name} has no Pod template with containers; drill one of its Pods`,
    );
  }
  const { patched, changes, withdrawn } = evaluate(workload, terms.context, AS_A_CONTROLLER);
  const written = asWritten(workload.pod);
  const subjects = chooseContainers(written, terms, options.container).map((container) =>
    subjectOf(container, patched.containers[container.index] ?? container),
  );
  // The webhook passes over a Job's Pods, so the copy gets its sleep and grace period here.
  const object = structuredClone(workload.object);
  applyOperations(
    object,
    structuredClone([...operationsToWithdraw(withdrawn, workload), ...operationsFor(changes, workload)]),
  );
  const template = valueAt(object, workload.pod.path) as Template;
  refuseUnsafe(workload, template, options);

  const claims = valueAt(object, ['spec', 'volumeClaimTemplates']) as JsonObject[] | undefined;
  const allowed = subjects.map((subject) => allowedSecondsOf(subject.patched)).filter(Number.isFinite);
  return {
    ...terms,
    workload,
    options,
    subjects,
    copy: copyTemplate(template, { subjects, claims: claims ?? [], keepLabels: options.keepLabels === true }),
    graceSeconds: patched.gracePeriodSeconds,
    timeoutSeconds: options.timeout ?? Math.max(MIN_TIMEOUT_SECONDS, Math.max(0, ...allowed) + OVERTIME_SECONDS),
    request: options.request === undefined ? undefined : planRequest(options.request, subjects),
  };
}

function chooseContainers({ containers }: Pod, { context }: Terms, wanted: string | undefined): Container[] {
  const own = containers.filter(({ name }) => !matchesAny(context.policy.injectedContainers, name));
  const chosen = wanted === undefined ? own : containers.filter(({ name }) => name === wanted);
  if (chosen.length > 0) return chosen;
  const problem =
    wanted === undefined ? 'all containers are injected ones' : `no container ${quote(wanted)} keeps running`;
  const names = containers.map(({ name }) => quote(name));
  throw new DrillError(`${problem}; --container takes ${listSome(names, 10)}`);
}

function refuseUnsafe({ controller, pod }: Workload, { spec }: Template, options: DrillOptions): void {
  if (spec.hostNetwork) {
    throw new DrillError("it uses hostNetwork: a copy would take the node's ports, and the cut would cut off the node");
  }
  const isStatefulSet = pod.workloadKind === 'StatefulSet.apps';
  // An operator that makes its own Pods mostly does so for a database.
  const isOperated = controller !== undefined && pod.path.length === 0 && !findKind(controller.groupKind);
  if ((isStatefulSet || isOperated) && !options.allowStateful) {
    const owner = isOperated ? controller.kind : 'StatefulSet';
    throw new DrillError(
      `a copy of a ${owner}'s Pod may join its real peers, as etcd's or Cassandra's would; if it cannot, give --allow-stateful`,
    );
  }
}
