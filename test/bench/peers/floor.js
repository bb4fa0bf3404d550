// The least that any webhook in Node does: it parses the review and allows it.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';

createServer({ cert: readFileSync('/certs/tls.crt'), key: readFileSync('/certs/tls.key') }, (request, response) => {
  const chunks = [];
  request.on('data', (chunk) => chunks.push(chunk));
  request.on('end', () => {
    const { apiVersion, kind, request: review } = JSON.parse(Buffer.concat(chunks).toString());
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify({ apiVersion, kind, response: { uid: review.uid, allowed: true } }));
  });
}).listen(8443);
