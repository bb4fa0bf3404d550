import type { IncomingMessage } from 'node:http';
import { RequestError } from './request-error.js';

const MIB = 1024 * 1024;
/** An update holds two objects, and the API server takes 3 MiB for each. */
const MAX_BODY_BYTES = 7 * MIB;
/** For all unfinished uploads together. */
const MAX_BUFFERED_BYTES = 3 * MAX_BODY_BYTES;

type Done = (error: Error | null, body?: Buffer) => void;

/**
 * Reads request bodies within one memory budget. When that runs out the oldest upload goes: the API server sends a
 * review in milliseconds, so the oldest is a stalled one, and stalled ones can never lock the others out.
 */
export class Uploads {
  private bufferedBytes = 0;
  /** How to end each upload, oldest first. Not a Set, whose discarded tables keep requests alive until a full GC. */
  private readonly unfinished: ((error: Error) => void)[] = [];

  read(stream: IncomingMessage, done: Done): void {
    if (Number(stream.headers['content-length']) > MAX_BODY_BYTES) {
      done(tooLarge());
      return;
    }
    const chunks: Buffer[] = [];
    let bytes = 0;
    let handover: NodeJS.Immediate | undefined;

    const finish = (error: Error | null): void => {
      clearImmediate(handover);
      stream.off('data', onData).off('end', onEnd).off('error', onError);
      this.unfinished.splice(this.unfinished.indexOf(finish), 1);
      this.bufferedBytes -= bytes;
      done(error, error ? undefined : chunks.length === 1 ? chunks[0] : Buffer.concat(chunks));
    };
    const onData = (chunk: Buffer): void => {
      chunks.push(chunk);
      bytes += chunk.length;
      this.bufferedBytes += chunk.length;
      if (bytes > MAX_BODY_BYTES) finish(tooLarge());
      else if (this.bufferedBytes > MAX_BUFFERED_BYTES) this.evictOldest();
    };
    // Under load, reading every socket, then deciding every review, then writing every answer keeps the processor's
    // caches warm, and is much faster than taking turns. The body counts against the budget while it waits.
    const onEnd = (): void => {
      handover = setImmediate(finish, null);
    };
    const onError = (): void => finish(new RequestError(400, 'the upload broke off'));
    this.unfinished.push(finish);
    stream.on('data', onData).on('end', onEnd).on('error', onError);
  }

  private evictOldest(): void {
    while (this.bufferedBytes > MAX_BUFFERED_BYTES) {
      this.unfinished[0]?.(new RequestError(429, 'too many large uploads at once'));
    }
  }
}

function tooLarge(): RequestError {
  return new RequestError(413, `the body is larger than ${MAX_BODY_BYTES / MIB} MiB`);
}
