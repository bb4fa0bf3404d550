import { accessSync, constants, statSync } from 'node:fs';
import { createTwoFilesPatch, FILE_HEADERS_ONLY } from 'diff';
import writeFileAtomic from 'write-file-atomic';
import { fixManifests, type Fixed } from '../manifests/fix.js';
import { InputError } from '../manifests/input-error.js';
import { isDockerfile, STDIN, type Source } from '../manifests/sources.js';
import type { Context } from '../policy/index.js';
import { inert, plural } from '../report/report.js';
import { renderText } from '../report/text.js';
import type { Threshold, WorkloadResult } from '../results/result.js';
import { checkSource } from './check.js';
import { contextFrom, forEachSource, type InputFlags } from './inputs.js';
import { colorsOf, EXIT, exitCodeFor, print, tell } from './output.js';
import { UsageError } from './usage-error.js';

export interface FixFlags extends InputFlags {
  write?: boolean;
  failOn: Threshold;
}

export async function runFix(paths: string[], flags: FixFlags): Promise<number> {
  if (paths.includes(STDIN) && (paths.length > 1 || flags.write)) {
    throw new UsageError('with - the result goes to standard output, so give no other path and no --write');
  }
  // A team can own the patches while the webhook still only warns.
  const context = await contextFrom({ ...flags, mode: 'enforce' });
  const left: WorkloadResult[] = [];
  const patchedRules: string[] = [];
  const { errors, isTrouble } = await forEachSource(paths, flags, async (source) => {
    const { text, patched, leftAlone } = fixOrPassOn(source, context);
    await deliver(source, text, flags);
    for (const rule of patched) patchedRules.push(rule);
    for (const [line, reason] of leftAlone) tell(`${source.file}:${line}: left alone, because ${reason}`);
    const { results, objectCount } = await checkSource({ file: source.file, text }, context);
    for (const result of results) left.push(result);
    return { workloads: results.length, objects: objectCount };
  });

  for (const { file, bytes } of errors) if (file === STDIN && bytes) print(bytes);

  const isDone = flags.write === true || paths.includes(STDIN);
  tell(`${isDone ? 'made' : 'with --write, would make'} ${plural(patchedRules.length, 'repair')}`);
  if (patchedRules.includes('shared-endpoint')) {
    tell('patient liveness only softens a shared endpoint: a separate endpoint for liveness is the real cure');
  }
  if (left.some(({ findings, notices }) => findings.length + notices.length > 0)) {
    tell('left for a person, with the lines as they are after the repairs:');
    process.stderr.write(`\n${renderText({ results: left, errors, failOn: flags.failOn }, colorsOf(process.stderr))}`);
  }
  return isTrouble ? EXIT.trouble : exitCodeFor(left, flags.failOn);
}

function fixOrPassOn(source: Source, context: Context): Fixed {
  try {
    return isDockerfile(source.file)
      ? { text: source.text, patched: [], leftAlone: new Map() }
      : fixManifests(source, context);
  } catch (error) {
    // An editor replaces its buffer with whatever a filter prints.
    if (source.file === STDIN) print(source.text);
    throw error;
  }
}

async function deliver({ file, text: before }: Source, after: string, { write }: FixFlags): Promise<void> {
  if (file === STDIN) {
    show(after);
  } else if (after !== before) {
    if (write) await replaceFile(file, after);
    const name = inert(file);
    show(
      createTwoFilesPatch(name, name, before, after, undefined, undefined, {
        context: 3,
        headerOptions: FILE_HEADERS_ONLY,
      }),
    );
  }
}

/** Through a link and with the file's mode, which a plain rename would lose. It would also ignore a read-only file. */
async function replaceFile(file: string, text: string): Promise<void> {
  try {
    if (!statSync(file).isFile()) throw new Error('it is not a regular file');
    accessSync(file, constants.W_OK);
    await writeFileAtomic(file, text);
  } catch (error) {
    throw new InputError(`cannot write it: ${(error as Error).message}`, file);
  }
}

/** Exact into a pipe or a file. A terminal would act on the control characters in a user's text. */
function show(text: string): void {
  print(process.stdout.isTTY ? text.replace(/[^\t\r\n]+/g, inert) : text);
}
