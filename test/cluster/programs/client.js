// Four clients of one Service, with a new connection for each request. GET /stop ends them and gives the count.
import { createServer, get } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';

const MAX_REQUESTS = 50_000;
const deadline = Date.now() + 180_000;
const tally = { sent: 0, failed: 0, isRunning: true };

const succeeds = () =>
  new Promise((done) => {
    const options = { agent: false, signal: AbortSignal.timeout(2000) };
    get(process.env.TARGET, options, (response) => done(response.resume().statusCode === 200)).on('error', () =>
      done(false),
    );
  });

async function client() {
  while (tally.isRunning && tally.sent < MAX_REQUESTS && Date.now() < deadline) {
    if (!(await succeeds())) tally.failed++;
    tally.sent++;
    await sleep(10);
  }
  tally.isRunning = false;
}

// A new Service takes a moment to route, and that is not what is measured.
while (Date.now() < deadline && !(await succeeds())) await sleep(200);
for (let count = 0; count < 4; count++) client();

createServer(({ url }, response) => {
  response.end(JSON.stringify(tally));
  if (url === '/stop') tally.isRunning = false;
}).listen(8080);
process.on('SIGTERM', () => process.exit(0));
