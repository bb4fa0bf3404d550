// Another mutating webhook. Like a service mesh's, it adds a container.
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';

const container = { name: 'added', image: 'added:1', livenessProbe: { tcpSocket: { port: 9000 } } };
const patch = btoa(JSON.stringify([{ op: 'add', path: '/spec/containers/0', value: container }]));

createServer({ cert: process.env.CERT, key: process.env.KEY }, async (request, response) => {
  const { apiVersion, kind, request: review } = await json(request);
  response.setHeader('content-type', 'application/json');
  response.end(
    JSON.stringify({ apiVersion, kind, response: { uid: review.uid, allowed: true, patchType: 'JSONPatch', patch } }),
  );
}).listen(8443);
process.on('SIGTERM', () => process.exit(0));
