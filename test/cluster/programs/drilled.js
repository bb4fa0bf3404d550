// A server to drill. It logs the truth by its own clock. /healthz may ask a dependency, and /slow takes 6 s.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createHttp2Server } from 'node:http2';
import { connect } from 'node:net';

const { PORT = 8080, START_SECONDS = 0, PROTOCOL, DEPENDENCY, POOLED, EXITS_AT_ONCE } = process.env;
const open = () => connect(8080, DEPENDENCY).on('error', () => undefined);
// It never connects again, so only a cut that stalls open connections can make it fail.
const pooled = POOLED && open().setMaxListeners(0);

async function askDependency() {
  const socket = pooled || open();
  socket.write('GET / HTTP/1.1\r\nHost: dependency\r\n\r\n');
  await once(socket, 'data');
  if (!pooled) socket.destroy();
}

async function answer({ url }, response) {
  if (url === '/slow') await new Promise((done) => setTimeout(done, 6000));
  if (url === '/healthz' && DEPENDENCY) await askDependency().catch(() => (response.statusCode = 503));
  response.end('ok');
}

function answerGrpc(request, response) {
  response.setHeader('content-type', 'application/grpc');
  response.addTrailers({ 'grpc-status': '0' });
  // One frame, holding a HealthCheckResponse with the status SERVING.
  response.end(Buffer.from([0, 0, 0, 0, 2, 8, 1]));
}

const server = PROTOCOL === 'grpc' ? createHttp2Server(answerGrpc) : createServer({ keepAliveTimeout: 0 }, answer);
setTimeout(() => server.listen(PORT, () => console.log(`up after ${process.uptime()}`)), START_SECONDS * 1000);

process.on('SIGTERM', () => (EXITS_AT_ONCE ? process.exit(0) : server.close(() => process.exit(0))));
