import { judge } from '../admission/judge.js';
import { reported, type Verdict } from '../admission/verdict.js';
import type { Context, Evaluation } from '../policy/evaluate.js';
import { RULES } from '../policy/rules/index.js';
import type { Source } from './sources.js';
import { lineIn, readManifests, type Manifest } from './workloads.js';

export interface Checked {
  verdicts: Verdict[];
  /** How many Kubernetes objects there were, of any kind. */
  objectCount: number;
}

/** The verdict that the webhook would give each workload of a file on its creation. */
export function checkManifests(source: Source, defaults: Context): Checked {
  const checked: Checked = { verdicts: [], objectCount: 0 };
  for (const manifest of readManifests(source)) {
    checked.objectCount++;
    if (!manifest) continue;
    const context = contextOf(manifest, defaults);
    checked.verdicts.push(verdictOn(manifest, context, judge(manifest.subject, context)));
  }
  return checked;
}

/** The default namespace is only for objects that name none. */
export function contextOf({ subject }: Manifest, defaults: Context): Context {
  return { ...defaults, namespace: subject.namespace ?? defaults.namespace };
}

export function verdictOn(manifest: Manifest, { namespace }: Context, { findings, notices }: Evaluation): Verdict {
  const { file, subject } = manifest;
  const isPartial = subject.pod.containers.length === 0;
  return {
    kind: subject.kind,
    namespace,
    name: subject.name,
    position: { file, line: lineIn(manifest, ['kind']) },
    findings: findings.map((finding) => {
      const field = RULES.find(({ id }) => id === finding.rule)?.field;
      return reported(finding, {
        file,
        line: lineIn(manifest, [...finding.container.path, ...(field ? [field] : [])]),
      });
    }),
    notices: isPartial ? ['it has no containers, so there is nothing to check', ...notices] : notices,
  };
}
