import type { Threshold, Verdict } from '../admission/verdict.js';
import { checkManifests, type Checked } from '../manifests/check.js';
import { isDockerfile, type Source } from '../manifests/sources.js';
import type { Context } from '../policy/evaluate.js';
import { RENDERERS } from '../report/render.js';
import type { Format } from '../report/report.js';
import { contextFrom, forEachSource, type InputFlags } from './inputs.js';
import { colorsOf, EXIT, exitCodeFor, tell } from './output.js';

export interface CheckFlags extends InputFlags {
  format: Format;
  failOn: Threshold;
}

export async function runCheck(paths: string[], flags: CheckFlags): Promise<number> {
  const context = await contextFrom(flags);
  if (context.mode === 'disabled') tell('the mode is disabled, so nothing is found; try --mode enforce');
  const verdicts: Verdict[] = [];
  const { errors, isTrouble } = await forEachSource(paths, flags, async (source) => {
    const checked = await checkSource(source, context);
    for (const verdict of checked.verdicts) verdicts.push(verdict);
    return { workloads: checked.verdicts.length, objects: checked.objectCount };
  });
  process.stdout.write(RENDERERS[flags.format]({ verdicts, errors, failOn: flags.failOn }, colorsOf(process.stdout)));
  return isTrouble ? EXIT.trouble : exitCodeFor(verdicts, flags.failOn);
}

export async function checkSource(source: Source, context: Context): Promise<Checked> {
  if (!isDockerfile(source.file)) return checkManifests(source, context);
  const { checkDockerfile } = await import('../manifests/dockerfile.js');
  return { verdicts: [checkDockerfile(source, context)], objectCount: 0 };
}
