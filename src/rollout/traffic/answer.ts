import type { Failure } from '../recording.js';

export const CONNECT_TIMEOUT = 'no connection in time';

const SOCKET_ERRORS: Partial<Record<string, string>> = {
  ECONNREFUSED: 'connection refused',
  ECONNRESET: 'connection reset',
  EPIPE: 'connection reset',
  EHOSTUNREACH: 'host unreachable',
  ENETUNREACH: 'network unreachable',
  ETIMEDOUT: CONNECT_TIMEOUT,
  UND_ERR_SOCKET: 'connection closed',
  UND_ERR_RES_CONTENT_LENGTH_MISMATCH: 'connection closed',
};
const LOCAL_ERRORS = ['EMFILE', 'ENFILE', 'EADDRNOTAVAIL', 'EADDRINUSE', 'ENOBUFS', 'ENOMEM'];
const CACHE_HEADERS = ['cache-status', 'cf-cache-status', 'x-cache', 'x-cache-status', 'x-proxy-cache'];

/** Only an error's code is kept, since its message can quote a header. */
export function failureOfError(error: NodeJS.ErrnoException, stage: Failure['stage']): Failure | 'unsent' {
  const code = error.code ?? error.name;
  if (LOCAL_ERRORS.includes(code)) return 'unsent';
  const known = SOCKET_ERRORS[code];
  // A body in chunks that ends early is an error of the parser.
  if (known ?? stage === 'reading') return { stage, type: 'socket', error: known ?? 'connection closed' };
  return { stage, type: 'other', error: error.syscall === 'getaddrinfo' ? `failed DNS lookup (${code})` : code };
}

/**
 * Linux tracks such a connection for two more minutes, and kube-proxy does not clear it. A new connection that draws
 * the same source port is taken for a retry, and goes to the same dead Pod.
 */
export function isUnansweredConnect({ stage, error }: Failure): boolean {
  return stage === 'connecting' && [SOCKET_ERRORS.EHOSTUNREACH, CONNECT_TIMEOUT].includes(error);
}

/** A cache goes on answering while every Pod is down. */
export function isFromCache(headers: Partial<Record<string, string | string[]>>): boolean {
  const isHit = (name: string): boolean =>
    /(?<![a-z=])(hit|stale|updating)(?![a-z])/i.test(headers[name]?.toString() ?? '');
  return Number(headers.age) > 0 || CACHE_HEADERS.some(isHit);
}
