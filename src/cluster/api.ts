import http, { type IncomingMessage } from 'node:http';
import https, { type RequestOptions } from 'node:https';
import { text } from 'node:stream/consumers';
import type { KubeConfig } from '@kubernetes/client-node';
import { parseOrUndefined, valueAt } from '../base/json.js';

export interface Answer {
  body: unknown;
  warnings: string[];
}

/** The cluster cannot be reached, or refused a request. */
export class ClusterError extends Error {
  constructor(
    message: string,
    /** The HTTP status, if there was an answer. */
    readonly status?: number,
    readonly answer: Answer = { body: undefined, warnings: [] },
  ) {
    super(message);
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ClusterError {
  return error instanceof ClusterError && statuses.includes(error.status ?? 0);
}

export interface ApiCall {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH';
  path: string;
  /** For PATCH, a JSON Patch. */
  body?: unknown;
  timeoutMs?: number;
}

const DEFAULT_TIMEOUT_MS = 60_000;

/**
 * The API as plain JSON, with the address and credentials of a KubeConfig. The client's typed classes are of no use
 * here: their serializer drops fields that it does not know, and they hide warnings.
 */
export class KubeApi {
  readonly server: string;

  constructor(private readonly config: KubeConfig) {
    const cluster = config.getCurrentCluster();
    if (!cluster) throw new ClusterError(`the context "${config.currentContext}" names no known cluster`);
    this.server = cluster.server.replace(/\/$/, '');
  }

  async get<Body>(path: string, timeoutMs?: number): Promise<Body> {
    return (await this.send({ method: 'GET', path, timeoutMs })).body as Body;
  }

  async send(call: ApiCall): Promise<Answer> {
    const { response, content } = await this.exchange(call).catch((error: unknown) => {
      const { name, message, code } = error as NodeJS.ErrnoException;
      const cause = name === 'AbortError' ? 'no answer in time' : message || code;
      throw new ClusterError(`cannot reach the API server at ${this.server}: ${cause ?? name}`);
    });
    const status = response.statusCode ?? 0;
    const body = parseOrUndefined(content);
    const warnings = (response.headersDistinct.warning ?? []).map(warningText);
    if (status < 300 && body !== undefined) return { body, warnings };
    // For a missing permission, the API server's message names the user, the verb and the resource.
    const message = valueAt(body, ['message']);
    throw new ClusterError(typeof message === 'string' ? message : `HTTP ${status} from ${this.server}`, status, {
      body,
      warnings,
    });
  }

  private async exchange(call: ApiCall): Promise<{ response: IncomingMessage; content: string }> {
    const contentType = call.method === 'PATCH' ? 'application/json-patch+json' : 'application/json';
    const options: RequestOptions = {
      method: call.method,
      headers: { accept: 'application/json', 'content-type': contentType, 'user-agent': 'probeguard' },
      signal: AbortSignal.timeout(call.timeoutMs ?? DEFAULT_TIMEOUT_MS),
    };
    await this.config.applyToHTTPSOptions(options);
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const request = (this.server.startsWith('http:') ? http : https).request(
        this.server + call.path,
        options,
        resolve,
      );
      request.on('error', reject).end(call.body === undefined ? undefined : JSON.stringify(call.body));
    });
    return { response, content: await text(response) };
  }
}

/** `299 - "the text"` */
function warningText(header: string): string {
  return header.replace(/^\d+ \S+ "(.*)"$/, '$1').replace(/\\(.)/g, '$1');
}
