import { createReadStream, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import type { Readable } from 'node:stream';
import { matchesAny } from '../base/glob.js';
import { InputError } from './input-error.js';

export const STDIN = '-';
const MAX_FILE_MIB = 16;
const SKIPPED_FOLDERS = ['.git', 'node_modules'];
const MANIFEST_NAME = /\.(ya?ml|json)$/i;
const DOCKERFILE_NAME = /^(Docker|Container)file([.-].*)?$|(^|\.)([Dd]ocker|[Cc]ontainer)file$/;

/** Keeps a byte-order mark, so that `fix` writes it back, and refuses bytes that it could not write back. */
const decoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });

export interface Source {
  file: string;
  text: string;
}

/** Each file once, folders in name order. What cannot be read takes its place in the sequence as an error. */
export async function* readSources(
  paths: readonly string[],
  excluded: readonly string[],
  stdin: () => Readable,
): AsyncGenerator<Source | InputError> {
  const seen = new Set<string>();
  const files = paths.flatMap((path) => (path === STDIN ? [path] : filesAt(path)));
  for (const file of files.filter((name) => !matchesAny(excluded, name))) {
    let bytes: Buffer | undefined;
    try {
      // A pipe, such as `<(helm template .)`, has neither a real path nor a size.
      const stats = file === STDIN ? undefined : statSync(file);
      const identity = stats?.isFile() ? realpathSync(file) : file;
      if (seen.has(identity)) continue;
      seen.add(identity);
      checkSize(stats?.size ?? 0);
      bytes = stats?.isFile() ? readFileSync(file) : await readPipe(stats ? createReadStream(file) : stdin());
      const text = decoder.decode(bytes);
      if (!isOtherJson(file, text) || paths.includes(file)) yield { file, text };
    } catch (error) {
      yield new InputError(causeOf(error as NodeJS.ErrnoException), file, undefined, bytes);
    }
  }
}

export function isDockerfile(file: string): boolean {
  const name = basename(file);
  return DOCKERFILE_NAME.test(name) && !MANIFEST_NAME.test(name) && !/\.(dockerignore|md)$/.test(name);
}

/** A path that is no readable folder is returned as it is, and reading it then names the cause. */
function filesAt(path: string): string[] {
  try {
    if (!statSync(path).isDirectory()) return [path];
    return readdirSync(path, { withFileTypes: true })
      .sort((a, b) => (a.name < b.name ? -1 : 1))
      .flatMap((entry) => {
        const child = join(path, entry.name);
        // A link to a folder is not followed: it can make a loop.
        if (entry.isDirectory()) return SKIPPED_FOLDERS.includes(entry.name) ? [] : filesAt(child);
        return MANIFEST_NAME.test(entry.name) || isDockerfile(entry.name) ? [child] : [];
      });
  } catch {
    return [path];
  }
}

/** Folders also hold JSON such as tsconfig.json, whose comments are no fault. */
function isOtherJson(file: string, text: string): boolean {
  return /\.json$/i.test(file) && !/"(apiVersion|kind)"/.test(text);
}

async function readPipe(stream: Readable): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of stream as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    checkSize(bytes);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

function checkSize(bytes: number): void {
  if (bytes > MAX_FILE_MIB * 1024 * 1024) throw new Error(`larger than the limit of ${MAX_FILE_MIB} MiB; split it`);
}

function causeOf({ code, message }: NodeJS.ErrnoException): string {
  if (code === 'ERR_ENCODING_INVALID_ENCODED_DATA') return 'not UTF-8 text; save it as UTF-8';
  return /^E[A-Z]+: ([^,]+)/.exec(message)?.[1] ?? message;
}
