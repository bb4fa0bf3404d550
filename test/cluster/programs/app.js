// A typical web application. /healthz also asks its dependency, and on SIGTERM it stops listening at once.
import { createServer } from 'node:http';

const { START_SECONDS = 0, DEPENDENCY, IGNORES_SIGTERM } = process.env;
const log = (event) => console.log(JSON.stringify({ event, seconds: process.uptime() }));
let isDown = false;

async function isHealthy(path) {
  if (path === '/down' || path === '/up') {
    isDown = path === '/down';
    log(path);
    return true;
  }
  if (path !== '/healthz' || !DEPENDENCY) return !isDown;
  return (await fetch(DEPENDENCY)).ok;
}

const server = createServer(async ({ url }, response) => {
  response.statusCode = (await isHealthy(url)) ? 200 : 503;
  response.end();
});
setTimeout(() => server.listen(8080), START_SECONDS * 1000);

process.on('SIGTERM', () => {
  log('SIGTERM');
  if (IGNORES_SIGTERM) setInterval(() => log('alive'), 100);
  else server.close(() => process.exit(0));
});
