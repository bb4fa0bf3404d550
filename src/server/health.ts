import fastify, { type FastifyInstance } from 'fastify';
import { checkCanary, evaluateCanary } from './self-check.js';
import type { ServerState } from './state.js';

/** The plain HTTP listener. It shares the event loop with the webhook, so a blocked loop fails its probes too. */
export function createHealthApp(state: ServerState): FastifyInstance {
  const app = fastify({ requestTimeout: 10_000, connectionTimeout: 120_000, forceCloseConnections: true });
  app.server.maxConnections = 2048;

  const probe = (path: string, check: () => void): void => {
    app.get(path, (_request, reply) => {
      try {
        check();
        reply.send('ok\n');
      } catch (error) {
        reply.code(503).send(`${(error as Error).message}\n`);
      }
    });
  };
  // Liveness fails only for what a restart cures: never for the certificate, the API server or shutdown.
  probe('/livez', checkCanary);
  probe('/readyz', () => checkReadiness(state));

  const { registry } = state.metrics;
  app.get('/metrics', async (_request, reply) => reply.type(registry.contentType).send(await registry.metrics()));
  return app;
}

function checkReadiness({ policy, certificateExpiryMs, isShuttingDown }: ServerState): void {
  if (isShuttingDown) throw new Error('shutting down');
  if (certificateExpiryMs === undefined) throw new Error('no certificate has been published yet');
  if (certificateExpiryMs <= Date.now()) throw new Error('the certificate has expired');
  evaluateCanary(policy);
}
