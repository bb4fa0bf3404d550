import { spawn } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { issue } from '../src/tls/issue.js';

const DAY_MS = 86_400_000;

const now = Date.now();
const { ca, cert, key } = await issue(
  ['localhost', '127.0.0.1', '::1'],
  new Date(now - DAY_MS),
  new Date(now + 30 * DAY_MS),
);
mkdirSync('certs', { recursive: true });
writeFileSync('certs/ca.crt', ca);
writeFileSync('certs/tls.crt', cert);
writeFileSync('certs/tls.key', key, { mode: 0o600 });

const flags = ['--cert-dir', 'certs', '--drain-seconds', '0', ...process.argv.slice(2)];
const server = spawn(process.execPath, ['dist/probeguard.cjs', 'serve', ...flags], {
  stdio: ['ignore', 'pipe', 'inherit'],
});
for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => server.kill(signal));
server.on('exit', (code) => (process.exitCode = code ?? 1));

for await (const line of createInterface(server.stdout)) {
  console.log(line);
  const port = /"webhookUrl":"[^"]*:(\d+)"/.exec(line)?.[1];
  if (port === undefined) continue;
  const curl = `curl --cacert certs/ca.crt -H 'content-type: application/json' -d @examples/review.json`;
  console.log(`\nAsk for a verdict from another terminal:\n\n  ${curl} https://localhost:${port}/validate\n`);
}
