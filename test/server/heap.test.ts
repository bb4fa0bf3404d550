import { Agent } from 'node:https';
import { expect, test } from 'vitest';
import { ownedBy, pod, reviewOf, slowStarter } from '../support/objects.js';
import { EXECUTABLE } from '../support/process.js';
import { withServer } from '../support/server.js';

const [SAMPLES, REVIEWS_A_SAMPLE] = [9, 50];

function reviewWith(containers: number) {
  const all = Array.from({ length: containers }, (_, n) => slowStarter({ name: `app${n}` }));
  return JSON.stringify(reviewOf(pod(all, { metadata: ownedBy('ReplicaSet') })));
}

test('after a few huge Pods, the garbage of usual reviews still dies young', () =>
  withServer({ command: [process.execPath, '--max-semi-space-size=8', EXECUTABLE] }, async ({ post, health }) => {
    const agent = new Agent({ keepAlive: true });
    async function send(body: string, count: number) {
      for (let sent = 0; sent < count; sent++) expect((await post('/mutate', body, { agent })).status).toBe(200);
    }
    async function oldBytes() {
      const { text } = await health('/metrics');
      return Number(/^nodejs_heap_space_size_used_bytes\{space="old"\} (\d+)/m.exec(text)![1]);
    }

    await send(reviewWith(3000), 8);
    const growth = [];
    for (let sample = 0; sample < SAMPLES; sample++) {
      const before = await oldBytes();
      await send(reviewWith(20), REVIEWS_A_SAMPLE);
      growth.push(((await oldBytes()) - before) / REVIEWS_A_SAMPLE);
    }
    agent.destroy();
    // It is about 1 KB on Node 24 and 12 KB on Node 20, and 80 KB where V8 takes reviews for lasting objects.
    expect(growth.toSorted((a, b) => a - b)[Math.floor(SAMPLES / 2)]).toBeLessThan(35_000);
  }));
