import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { request } from 'node:https';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { certificateFor } from './certificates.js';
import { eventually, EXECUTABLE, withFolder } from './process.js';

interface Options {
  flags?: string[];
  files?: Record<string, string>;
  /** What comes before `serve`. */
  command?: string[];
  /** How long it may take to listen. */
  startSeconds?: number;
}

export type Server = Awaited<ReturnType<typeof start>>;

/** Gives `use` the built server as a process of its own, ready and on free ports. */
export async function withServer(options: Options, use: (server: Server) => Promise<void>) {
  const { ca, cert, key } = await certificateFor('127.0.0.1');
  await withFolder({ 'tls.crt': cert, 'tls.key': key, ...options.files }, async (folder) => {
    const [program, ...args] = options.command ?? [process.execPath, EXECUTABLE];
    const flags = ['--cert-dir=.', '--port=0', '--health-port=0', ...(options.flags ?? [])];
    const child = spawn(program, [...args, 'serve', ...flags], { cwd: folder, stdio: ['ignore', 'pipe', 'inherit'] });
    try {
      await use(await start(child, folder, ca, options.startSeconds));
    } finally {
      child.kill('SIGKILL');
    }
  });
}

async function start(child: ReturnType<typeof spawn>, folder: string, ca: string, startSeconds = 20) {
  const log: any[] = [];
  createInterface(child.stdout!).on('line', (line) => log.push(JSON.parse(line)));
  const { webhookUrl, healthUrl } = await eventually(
    () => log.find(({ msg }) => msg === 'listening') ?? Promise.reject(new Error('not listening')),
    startSeconds,
  );

  async function health(path: string) {
    const response = await fetch(healthUrl + path, { signal: AbortSignal.timeout(2000) });
    return { status: response.status, text: await response.text() };
  }

  const open = (path: string, options = {}) =>
    request(webhookUrl + path, {
      method: 'POST',
      ca,
      agent: false,
      headers: { 'content-type': 'application/json' },
      ...options,
    });
  async function answerTo(call: ReturnType<typeof open>) {
    const [response] = await once(call, 'response');
    call.on('error', () => undefined);
    return { status: response.statusCode, headers: response.headers, body: JSON.parse(await text(response)) };
  }
  const post = (path: string, body: unknown, options = {}) =>
    answerTo(open(path, options).end(typeof body === 'string' ? body : JSON.stringify(body)));

  return { child, folder, log, ca, port: Number(new URL(webhookUrl).port), health, open, answerTo, post };
}
