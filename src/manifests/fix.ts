import { isDeepStrictEqual } from 'node:util';
import type { Node } from 'yaml';
import { valueAt, type JsonObject, type Path } from '../base/json.js';
import {
  applyOperations,
  evaluate,
  operationsFor,
  patchableTargets,
  pathOf,
  type Context,
  type Evaluation,
} from '../policy/index.js';
import { contextOf } from './check.js';
import { readDocuments, type YamlDocument } from './documents.js';
import { InputError } from './input-error.js';
import { layoutOf } from './layout.js';
import { isEditable, lineOf, locate } from './locate.js';
import type { Source } from './sources.js';
import { applySplices, splicesFor, type Splice } from './splice.js';
import { isFragment, lineIn, manifestsIn, type Manifest } from './workloads.js';

export interface Fixed {
  text: string;
  /** The rule of each patch that is in `text`. */
  patched: string[];
  /** Why a place was not patched, by its line. */
  leftAlone: Map<number, string>;
}

/** Writes every safe patch into a file's text. Throws, and so changes nothing, unless the result reads back right. */
export function fixManifests(source: Source, defaults: Context): Fixed {
  const splices: Splice[] = [];
  const patched: string[] = [];
  const leftAlone = new Map<number, string>();
  const expected: unknown[] = [];
  for (const document of readDocuments(source)) {
    // Not structuredClone, which would keep what aliases share shared.
    const result: unknown = JSON.parse(JSON.stringify(document.value));
    const paths: Path[] = [];
    for (const manifest of manifestsIn(document, source.file)) {
      if (!manifest) continue;
      if (isFragment(manifest.workload)) {
        leftAlone.set(lineIn(manifest, ['kind']), 'it looks like a Kustomize patch, whose base decides what is safe');
        continue;
      }
      const { changes, findings } = repair(manifest, contextOf(manifest, defaults), leftAlone);
      applyOperations(valueAt(result, manifest.path) as JsonObject, operationsFor(changes, manifest.workload));
      for (const change of changes) paths.push([...manifest.path, ...pathOf(change, manifest.workload.pod)]);
      patched.push(...findings.filter(({ patch }) => patch).map(({ rule }) => rule));
    }
    for (const splice of splicesIn(source.text, document, paths, result)) splices.push(splice);
    expected.push(result);
  }
  const text = applySplices(source.text, splices);
  if (splices.length > 0 && !readsAs({ file: source.file, text }, expected)) {
    throw new InputError('cannot write the patches into this layout of YAML; the file is left as it is', source.file);
  }
  return { text, patched, leftAlone };
}

/** What the webhook would patch if it refused nothing, as far as the text can take it. */
function repair({ workload, document, path }: Manifest, context: Context, leftAlone: Fixed['leftAlone']): Evaluation {
  const lockedPaths = patchableTargets(workload.pod)
    .map((target) => pathOf(target, workload.pod))
    .filter((target) => !isEditable(document, [...path, ...target]));
  const evaluation = evaluate(workload, context, { patch: true, refuse: false, lockedPaths });
  for (const blocked of evaluation.blockedPaths) {
    leftAlone.set(lineOf(document, [...path, ...blocked]), 'a YAML anchor or merge shares this place');
  }
  return evaluation;
}

/** One splice for each key that is new or changed. A new key gets all that `result` has under it. */
function splicesIn(text: string, document: YamlDocument, paths: Path[], result: unknown): Splice[] {
  if (paths.length === 0) return [];
  const layout = layoutOf(text, document.root as Node);
  const byKey = new Map<string, Splice[]>();
  for (const path of paths) {
    const place = locate(document, path);
    const keyPath = path.slice(0, (place?.depth ?? 0) + 1);
    if (place)
      byKey.set(keyPath.join(), splicesFor({ text, layout, place }, String(keyPath.at(-1)), valueAt(result, keyPath)));
  }
  return [...byKey.values()].flat();
}

function readsAs(source: Source, expected: unknown[]): boolean {
  try {
    const values = Array.from(readDocuments(source), ({ value }): unknown => JSON.parse(JSON.stringify(value)));
    return isDeepStrictEqual(values, expected);
  } catch (error) {
    if (error instanceof InputError) return false;
    throw error;
  }
}
