import { checkManifests, type Checked } from '../manifests/check.js';
import { isDockerfile, type Source } from '../manifests/sources.js';
import type { Context } from '../policy/index.js';
import { RENDERERS } from '../report/render.js';
import type { Format } from '../report/report.js';
import type { Threshold, WorkloadResult } from '../results/result.js';
import { contextFrom, forEachSource, type InputFlags } from './inputs.js';
import { colorsOf, EXIT, exitCodeFor, print, tell } from './output.js';

export interface CheckFlags extends InputFlags {
  format: Format;
  failOn: Threshold;
}

export async function runCheck(paths: string[], flags: CheckFlags): Promise<number> {
  const context = await contextFrom(flags);
  if (context.mode === 'disabled') tell('the mode is disabled, so nothing is found; try --mode enforce');
  const results: WorkloadResult[] = [];
  const { errors, isTrouble } = await forEachSource(paths, flags, async (source) => {
    const checked = await checkSource(source, context);
    for (const result of checked.results) results.push(result);
    return { workloads: checked.results.length, objects: checked.objectCount };
  });
  print(RENDERERS[flags.format]({ results, errors, failOn: flags.failOn }, colorsOf(process.stdout)));
  return isTrouble ? EXIT.trouble : exitCodeFor(results, flags.failOn);
}

export async function checkSource(source: Source, context: Context): Promise<Checked> {
  if (!isDockerfile(source.file)) return checkManifests(source, context);
  const { checkDockerfile } = await import('../manifests/dockerfile.js');
  return { results: [checkDockerfile(source, context)], objectCount: 0 };
}
