import type { Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { pino, stdTimeFunctions, type Logger } from 'pino';

const MAX_UNREAD_BYTES = 1024 * 1024;
const FLUSH_DEADLINE_MS = 1000;

/** JSON lines that never block: while nobody reads them they are dropped, and a later line says how many. */
export function createLogger(level: string, output: Writable = process.stdout): Logger {
  let dropped = 0;
  const write = (line: string): void => {
    if (output.writableLength > MAX_UNREAD_BYTES) dropped++;
    else output.write(line);
  };
  const options = { level, base: undefined, timestamp: stdTimeFunctions.isoTime };
  const log = pino({ ...options, formatters: { level: (name) => ({ level: name }) } }, { write });
  output.on('drain', () => {
    if (dropped > 0) log.error({ dropped }, 'log lines were dropped, because nobody read them');
    dropped = 0;
  });
  return log;
}

/** Before the process exits: gives a reader a moment to take the last lines. */
export async function flushLog(output: Writable = process.stdout): Promise<void> {
  const written = new Promise((done) => output.write('', done));
  await Promise.race([written, sleep(FLUSH_DEADLINE_MS)]);
}
