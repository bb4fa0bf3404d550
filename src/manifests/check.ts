import { evaluate, type Context, type Evaluation, type Notice } from '../policy/index.js';
import { reported, type WorkloadResult } from '../results/result.js';
import type { Source } from './sources.js';
import { lineIn, readManifests, type Manifest } from './workloads.js';

export interface Checked {
  results: WorkloadResult[];
  /** How many Kubernetes objects there were, of any kind. */
  objectCount: number;
}

/** The result that the webhook would give each workload of a file on its creation. */
export function checkManifests(source: Source, defaults: Context): Checked {
  const checked: Checked = { results: [], objectCount: 0 };
  for (const manifest of readManifests(source)) {
    checked.objectCount++;
    if (!manifest) continue;
    const context = contextOf(manifest, defaults);
    checked.results.push(resultOf(manifest, context, evaluate(manifest.workload, context)));
  }
  return checked;
}

/** The default namespace is only for objects that name none. */
export function contextOf({ workload }: Manifest, defaults: Context): Context {
  return { ...defaults, namespace: workload.namespace ?? defaults.namespace };
}

export function resultOf(
  manifest: Manifest,
  { namespace }: Context,
  { findings, notices }: Evaluation,
): WorkloadResult {
  const { file, workload } = manifest;
  const isPartial = workload.pod.containers.length === 0;
  return {
    kind: workload.kind,
    namespace,
    name: workload.name,
    position: { file, line: lineIn(manifest, ['kind']) },
    findings: findings.map((finding) => reported(finding, { file, line: lineIn(manifest, finding.path) })),
    notices: [
      ...(isPartial ? [{ message: 'it has no containers, so there is nothing to check' }] : []),
      ...notices,
    ].map(({ message, path }: Notice) => ({ message, position: path && { file, line: lineIn(manifest, path) } })),
  };
}
