import type { JsonObject } from '../base/json.js';
import {
  evaluate,
  MAX_ANNOTATIONS_BYTES,
  operationsFor,
  RECORD_ANNOTATION,
  setRecord,
  writeRecord,
  type Context,
  type Evaluation,
  type Finding,
  type Workload,
} from '../policy/index.js';
import { SKIPPED, type Decision } from './decision.js';
import { describePatches } from './warnings.js';

/** etcd stores 1.5 MiB at most, and the Pod's status is still to come. */
const MAX_POD_BYTES = 1024 * 1024;

/** Patches a Pod that is being created. `reviewBytes` is the size of the whole request, which bounds the Pod's. */
export function mutate(workload: Workload, context: Context, reviewBytes: number): Decision {
  const evaluation = evaluate(workload, context);
  if (evaluation.changes.length === 0) return unpatched(workload, evaluation);

  const { findings, changes, recorded, patched } = evaluation;
  const record = writeRecord([...recorded, ...changes], patched);
  const operations = [...operationsFor(changes, workload), setRecord(workload.object, record)];
  // Below this, neither limit is in reach, and the usual Pod is spared the counting.
  const mayNotFit = reviewBytes + Buffer.byteLength(record) > MAX_ANNOTATIONS_BYTES;
  if (
    mayNotFit &&
    isTooLarge(workload.pod.annotations, record, reviewBytes + Buffer.byteLength(JSON.stringify(operations)))
  ) {
    const decision = unpatched(workload, { ...evaluation, findings: findings.map(withoutPatch) });
    return { ...decision, outcome: 'warned', warnings: ['nothing is patched, because the Pod would grow too large'] };
  }

  // Nobody reads a controller's warnings, and only this call sees its Pods.
  const patches = findings.filter(({ action }) => action === 'patch');
  return {
    outcome: recorded.length > 0 ? 'repatched' : 'patched',
    workload,
    findings: workload.controller ? findings : patches,
    changes,
    operations,
    warnings: workload.controller ? [] : describePatches('probeguard patched this Pod', patches),
  };
}

function unpatched(workload: Workload, { findings, recorded }: Evaluation): Decision {
  const isFirstAndOnlyCall = workload.controller !== undefined && recorded.length === 0;
  return { ...SKIPPED, outcome: 'allowed', workload, findings: isFirstAndOnlyCall ? findings : [] };
}

function withoutPatch(finding: Finding): Finding {
  return finding.patch ? { ...finding, action: 'warn', patch: undefined } : finding;
}

function isTooLarge(annotations: JsonObject, record: string, patchedBytes: number): boolean {
  const annotationBytes = Object.entries({ ...annotations, [RECORD_ANNOTATION]: record }).reduce(
    (sum, [key, value]) => sum + Buffer.byteLength(key) + (typeof value === 'string' ? Buffer.byteLength(value) : 0),
    0,
  );
  return annotationBytes > MAX_ANNOTATIONS_BYTES || patchedBytes > MAX_POD_BYTES;
}
