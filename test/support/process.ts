import { spawn } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

export const EXECUTABLE = resolve('dist/probeguard.cjs');

export interface Result {
  code: number | null;
  stdout: string;
  stderr: string;
}

export interface RunOptions {
  input?: string | Buffer;
  cwd?: string;
  env?: Record<string, string>;
}

export async function run(program: string, args: string[], { input, cwd, env }: RunOptions = {}): Promise<Result> {
  const child = spawn(program, args, { cwd, env: { ...process.env, ...env } });
  // A program may exit before it has read its input.
  child.stdin.on('error', () => undefined).end(input);
  const exit = new Promise<number | null>((done, fail) => child.on('close', done).on('error', fail));
  const read = async (stream: any) => Buffer.concat(await stream.toArray()).toString();
  const [code, stdout, stderr] = await Promise.all([exit, read(child.stdout), text(child.stderr)]);
  return { code, stdout, stderr };
}

/** The output of a command that has to succeed. */
export async function output(result: Promise<Result>): Promise<string> {
  const { code, stdout, stderr } = await result;
  if (code !== 0) throw new Error(`exit ${code}: ${stderr}${stdout}`);
  return stdout;
}

export const probeguard = (args: string[], options?: RunOptions) =>
  run(process.execPath, [EXECUTABLE, ...args], options);

/** Tries until `attempt` stops throwing, and then gives its result. After the deadline its last error stands. */
export async function eventually<T>(attempt: () => T | Promise<T>, seconds = 60): Promise<T> {
  const deadline = Date.now() + seconds * 1000;
  for (;;) {
    const triedAt = Date.now();
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      // A try that takes long costs CPU, or shows that there is little to spare.
      await sleep(Math.min(300 + 2 * (Date.now() - triedAt), 3000));
    }
  }
}

/** Gives `use` a new folder with these files, and removes it afterwards. */
export async function withFolder<T>(files: Record<string, string | Buffer>, use: (folder: string) => Promise<T>) {
  const folder = mkdtempSync(join(tmpdir(), 'probeguard-test-'));
  try {
    for (const [name, content] of Object.entries(files)) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      writeFileSync(join(folder, name), content);
    }
    return await use(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
