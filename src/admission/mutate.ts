import { evaluate, never, type Context, type Evaluation } from '../policy/evaluate.js';
import type { JsonObject } from '../policy/json.js';
import { MAX_ANNOTATIONS_BYTES, RECORD_ANNOTATION, writeRecord } from '../policy/record.js';
import type { Subject } from '../policy/subject.js';
import { SKIPPED, type Decision } from './decision.js';
import { operationsFor, setRecord } from './operations.js';
import { powersOver } from './powers.js';
import { describePatches } from './warnings.js';

/** etcd stores 1.5 MiB at most, and the Pod's status is still to come. */
const MAX_POD_BYTES = 1024 * 1024;

/** Patches a Pod that is being created. `reviewBytes` is the size of the whole request, which bounds the Pod's. */
export function mutate(subject: Subject, context: Context, reviewBytes: number): Decision {
  const powers = powersOver(subject, context);
  const evaluation = evaluate(subject.pod, context, powers);
  if (evaluation.changes.length === 0) return unpatched(subject, evaluation);

  const { findings, changes, recorded } = evaluation;
  const record = writeRecord([...recorded, ...changes]);
  const operations = [...operationsFor(changes, subject), setRecord(subject.object, record)];
  // Below this, neither limit is in reach, and the usual Pod is spared the counting.
  const mayNotFit = reviewBytes + Buffer.byteLength(record) > MAX_ANNOTATIONS_BYTES;
  if (
    mayNotFit &&
    isTooLarge(subject.pod.annotations, record, reviewBytes + Buffer.byteLength(JSON.stringify(operations)))
  ) {
    const decision = unpatched(subject, evaluate(subject.pod, context, { ...powers, mayPatch: never }));
    return { ...decision, outcome: 'warned', warnings: ['nothing is patched, because the Pod would grow too large'] };
  }

  // Nobody reads a controller's warnings, and only this call sees its Pods.
  const patches = findings.filter(({ action }) => action === 'patch');
  return {
    outcome: recorded.length > 0 ? 'repatched' : 'patched',
    subject,
    findings: subject.controller ? findings : patches,
    changes,
    operations,
    warnings: subject.controller ? [] : describePatches('probeguard patched this Pod', patches),
  };
}

function unpatched(subject: Subject, { findings, recorded }: Evaluation): Decision {
  const isFirstAndOnlyCall = subject.controller !== undefined && recorded.length === 0;
  return { ...SKIPPED, outcome: 'allowed', subject, findings: isFirstAndOnlyCall ? findings : [] };
}

function isTooLarge(annotations: JsonObject, record: string, patchedBytes: number): boolean {
  const annotationBytes = Object.entries({ ...annotations, [RECORD_ANNOTATION]: record }).reduce(
    (sum, [key, value]) => sum + Buffer.byteLength(key) + (typeof value === 'string' ? Buffer.byteLength(value) : 0),
    0,
  );
  return annotationBytes > MAX_ANNOTATIONS_BYTES || patchedBytes > MAX_POD_BYTES;
}
