import type { Socket } from 'node:net';
import { Client, util, type buildConnector, type Dispatcher } from 'undici';
import type { Failure } from '../recording.js';
import { CONNECT_TIMEOUT, failureOfError, isFromCache } from './answer.js';
import type { RequestSpec } from './request.js';

export interface Exchange {
  isReused: boolean;
  /** `unsent` where this machine ran out of sockets, which says nothing about the service. */
  failure?: Failure | 'unsent';
  isComplete?: boolean;
  isCached?: boolean;
  server?: string;
}

/** Long, as in a proxy's pool. A shorter time that the server names is obeyed. */
const KEEP_ALIVE_MS = 90_000;

/** One client's connection, which is opened again when it has closed. It carries one request at a time. */
export class ClientConnection {
  private readonly client: Client;
  private socket: Socket | undefined;
  private isUsed = false;

  constructor(
    private readonly request: RequestSpec,
    connector: buildConnector.connector,
    private readonly isPooled: boolean,
  ) {
    // undici cannot close a socket that is still connecting. Its connector returns it, though the types don't say so.
    const connect: buildConnector.connector = (...args) => {
      this.socket = (connector as (...same: typeof args) => Socket)(...args);
    };
    const limits = { headersTimeout: 0, bodyTimeout: 0, keepAliveTimeout: KEEP_ALIVE_MS, maxHeaderSize: 256 * 1024 };
    this.client = new Client(request.url.origin, { connect, ...limits }).on('connect', () => (this.isUsed = false));
  }

  /** It neither retries nor follows a redirect, and never rejects. The answer's body is read and thrown away. */
  send(timeoutMs: number): Promise<Exchange> {
    const { url, method, headers, body } = this.request;
    const options = { path: url.pathname + url.search, method: method as Dispatcher.HttpMethod, headers, body };
    const exchange: Exchange = { isReused: false };
    let stage: Failure['stage'] = 'connecting';
    return new Promise((resolve) => {
      const end = (failure?: Exchange['failure']): void => {
        clearTimeout(timer);
        resolve({ ...exchange, failure: exchange.failure ?? failure });
      };
      const timer = setTimeout(() => {
        end({ stage, type: 'timeout', error: stage === 'connecting' ? CONNECT_TIMEOUT : 'no answer in time' });
      }, timeoutMs);
      this.client.dispatch(
        { ...options, idempotent: false, reset: !this.isPooled },
        {
          onConnect: () => {
            stage = 'waiting';
            exchange.isReused = this.isUsed;
            this.isUsed = true;
          },
          onHeaders(status, raw) {
            if (status < 200) return true;
            if (status >= 300) exchange.failure = { stage, type: 'status', status, error: `HTTP ${status}` };
            const answered = util.parseHeaders(raw);
            exchange.isCached = isFromCache(answered);
            exchange.server = answered.server?.toString();
            stage = 'reading';
            return true;
          },
          onData: () => true,
          onComplete() {
            exchange.isComplete = true;
            end();
          },
          onError: (error) => end(failureOfError(error, stage)),
        },
      );
    });
  }

  close(): void {
    void this.client.destroy();
    this.socket?.destroy();
  }
}
