import { setTimeout as sleep } from 'node:timers/promises';
import { Watch } from '@kubernetes/client-node';
import fetch from 'node-fetch';
import { parseOrUndefined, valueAt, type JsonObject } from '../base/json.js';
import type { Credentials } from './credentials.js';
import { ClusterError, type Answer } from './errors.js';

export interface ApiCall {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  body?: unknown;
  /** What the body of a PATCH is. */
  patchType?: 'json' | 'merge' | 'strategic-merge' | 'apply';
  timeoutMs?: number;
  /** For a caller that has its own loop, or wants the first answer. */
  noRetry?: boolean;
}

export type WatchListener = (type: string, object: JsonObject) => void;

interface Reply {
  status: number;
  text: string;
  warnings: string[];
  retryAfterMs: number;
}

const DEFAULT_TIMEOUT_MS = 60_000;
const MAX_RETRIES = 4;
const FIRST_BACKOFF_MS = 200;
const MAX_RETRY_AFTER_MS = 60_000;

/**
 * The API as plain JSON, through the client's fetch options. Its typed classes are of no use here: their serializer
 * drops fields that it does not know, and they hide warnings.
 */
export class KubeApi {
  readonly server: string;

  constructor(readonly config: Credentials) {
    this.server = config.getCurrentCluster()?.server ?? '';
  }

  async get<Body>(path: string, options: Pick<ApiCall, 'timeoutMs' | 'noRetry'> = {}): Promise<Body> {
    return (await this.send({ method: 'GET', path, ...options })).body as Body;
  }

  /** For what is not JSON, such as a container's log. */
  async getText(path: string): Promise<string> {
    const reply = await this.exchange({ method: 'GET', path });
    if (reply.status >= 300) throw this.failure(reply);
    return reply.text;
  }

  async send(call: ApiCall): Promise<Answer> {
    const reply = await this.exchange(call);
    const body = reply.status < 300 ? parseOrUndefined(reply.text) : undefined;
    if (body === undefined) throw this.failure(reply);
    return { body, warnings: reply.warnings };
  }

  /** One watch, until the server ends it or `signal` aborts. It rejects with what ended it, such as a 410. */
  watch(path: string, query: Record<string, string>, listener: WatchListener, signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      const ended = new AbortController();
      const end = (error?: Error | null): void => {
        if (error) reject(error);
        else resolve();
        // Only now: the client reports the abort at once, as an error.
        ended.abort();
      };
      const onEvent = (type: string, object: JsonObject): void => {
        // The client would swallow what a listener throws.
        try {
          if (type === 'ERROR') throw new ClusterError(String(object.message), Number(object.code));
          if (!ended.signal.aborted) listener(type, object);
        } catch (error) {
          end(error as Error);
        }
      };
      const onDone = (error: unknown): void => end(error ? this.unreachable(error) : null);
      if (signal.aborted) end();
      signal.addEventListener('abort', () => end(), { signal: ended.signal });
      new Watch(this.config).watch(path, query, onEvent, onDone).then((request) => {
        if (ended.signal.aborted) request.abort();
        ended.signal.addEventListener('abort', () => request.abort());
      }, onDone);
    });
  }

  private async exchange(call: ApiCall): Promise<Reply> {
    for (let retries = 0; ; retries++) {
      const mayRetry = !call.noRetry && retries < MAX_RETRIES;
      const reply = await this.attempt(call).catch((error: unknown) => {
        // The server may close a kept connection just as a request is written to it.
        if (mayRetry && call.method === 'GET' && valueAt(error, ['code']) === 'ECONNRESET') return undefined;
        throw this.unreachable(error);
      });
      const hasNewToken = reply?.status === 401 && retries === 0 && this.config.forgetToken();
      if (reply && !hasNewToken && !(mayRetry && isWorthRetrying(call, reply))) return reply;
      await sleep(Math.max(reply?.retryAfterMs ?? 0, FIRST_BACKOFF_MS * 2 ** retries));
    }
  }

  private async attempt({ method, path, body, patchType, timeoutMs = DEFAULT_TIMEOUT_MS }: ApiCall): Promise<Reply> {
    const contentType = patchType
      ? `application/${patchType}-patch+${patchType === 'apply' ? 'yaml' : 'json'}`
      : 'application/json';
    const headers = { accept: 'application/json, */*', 'content-type': contentType };
    const response = await fetch(this.server + path, {
      ...(await this.config.applyToFetchOptions({ method, headers })),
      body: body === undefined ? undefined : JSON.stringify(body),
      redirect: 'manual',
      signal: AbortSignal.timeout(timeoutMs),
    });
    const retryAfter = response.headers.get('retry-after') ?? '';
    return {
      status: response.status,
      text: await response.text(),
      warnings: warningsIn(response.headers.get('warning') ?? ''),
      retryAfterMs: (/^\d*$/.test(retryAfter) ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - Date.now()) || 0,
    };
  }

  /** For a missing permission, the API server's message names the user, the verb and the resource. */
  private failure({ status, text, warnings }: Reply): ClusterError {
    const body = parseOrUndefined(text);
    const message = valueAt(body, ['message']);
    const fallback = `${this.server} answered with ${status < 300 ? 'something other than JSON' : `HTTP ${status}`}`;
    return new ClusterError(typeof message === 'string' ? message : fallback, status, { body, warnings });
  }

  private unreachable(error: unknown): ClusterError {
    if (error instanceof ClusterError) return error;
    const { name, message, code, statusCode } = error as NodeJS.ErrnoException & { statusCode?: number };
    if (statusCode) return new ClusterError(`a watch got HTTP ${statusCode} ${message}`, statusCode);
    const cause = name === 'AbortError' ? 'no answer in time' : message.replace(/^request to .* reason: /, '') || code;
    return new ClusterError(`cannot reach the API server at ${this.server}: ${cause ?? name}`);
  }
}

/** A write that got a 5xx may have been made. */
function isWorthRetrying({ method }: ApiCall, { status, retryAfterMs }: Reply): boolean {
  const isRepeatable = method === 'GET' || method === 'DELETE';
  return (status === 429 || (status >= 500 && isRepeatable)) && retryAfterMs <= MAX_RETRY_AFTER_MS;
}

/** `299 - "the text", 299 - "another"` */
function warningsIn(header: string): string[] {
  return Array.from(header.matchAll(/"((?:[^"\\]|\\.)*)"/g), ([, text = '']) => text.replace(/\\(.)/g, '$1'));
}
