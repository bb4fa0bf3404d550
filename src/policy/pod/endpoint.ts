import { printable } from '../../base/text.js';
import { unwrapExec } from './exec-probe.js';
import { beforeIstio } from './istio.js';
import type { Container, Pod } from './pod.js';
import type { Handler, Port, Probe } from './probe.js';

/** Where a probe goes, however it is written or timed. */
export interface Endpoint {
  /** Equal for two probes exactly when they reach one endpoint. */
  parts: readonly (string | number)[];
  handler: Handler;
}

/** The endpoint that liveness and readiness both reach, if they do. */
export function sharedEndpoint(container: Container, pod: Pod): Endpoint | undefined {
  const { livenessProbe, readinessProbe } = container;
  if (!livenessProbe?.handler || !readinessProbe?.handler) return undefined;
  const liveness = endpointOf(livenessProbe.handler, container, pod);
  const { parts } = endpointOf(readinessProbe.handler, container, pod);
  const isSame = parts.length === liveness.parts.length && parts.every((part, index) => part === liveness.parts[index]);
  return isSame ? liveness : undefined;
}

export function describeEndpoint({ handler }: Endpoint): string {
  switch (handler.type) {
    case 'httpGet':
      return `GET ${printable(`${handler.host}:${handler.port}${handler.path}`)}`;
    case 'tcpSocket':
      return `TCP ${printable(`${handler.host}:${handler.port}`)}`;
    case 'grpc':
      return `gRPC ${printable(`:${handler.port}${handler.service && `/${handler.service}`}`)}`;
    case 'exec':
      return `exec \`${printable(handler.command.join(' '))}\``;
  }
}

/** The port name in a probe that its container does not declare. The kubelet discards every result of such a probe. */
export function unresolvedPortName(probe: Probe | undefined, container: Container): string | undefined {
  const handler = probe?.handler;
  const port = handler && handler.type !== 'exec' ? resolvePort(handler.port, container) : undefined;
  return typeof port === 'string' ? port : undefined;
}

function endpointOf(written: Handler, container: Container, pod: Pod): Endpoint {
  const original = beforeIstio(written, pod.istioProbers);
  const handler = original.type === 'exec' ? unwrapExec(original.command) : original;
  if (handler.type === 'exec') return { handler, parts: [handler.type, ...handler.command] };
  const { type } = handler;
  const port = resolvePort(handler.port, container);
  if (type === 'grpc') return { handler, parts: [type, port, handler.service] };
  const host = normalHost(handler.host);
  if (type === 'tcpSocket') return { handler: { type, host, port }, parts: [type, host, port] };
  const path = requestPath(handler.path);
  const hostHeader = handler.hostHeader.toLowerCase();
  return { handler: { type, host, port, path, hostHeader }, parts: [type, host, port, path, hostHeader] };
}

function resolvePort(port: Port, container: Container): Port {
  return typeof port === 'string' ? (container.ports.find(({ name }) => name === port)?.number ?? port) : port;
}

function normalHost(host: string): string {
  const lower = host.toLowerCase();
  return lower === 'localhost' || lower === '127.0.0.1' ? '' : lower;
}

/** The kubelet parses the path as a URL, so a scheme, a host and a fragment in it are never sent. */
function requestPath(path: string): string {
  const sent = path.replace(/^(?:https?:)?\/\/[^/?#]+|#.*/gs, '');
  return sent.startsWith('/') ? sent : `/${sent}`;
}
