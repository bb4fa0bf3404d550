import { expect } from 'vitest';
import { pod, slowStarter } from '../../support/objects.js';
import { eventually } from '../../support/process.js';
import { dryRunPath, post } from './api.js';

const CLIENTS = 4;
const MIN_PODS = 2000;
const MAX_PODS = 100_000;
const MAX_MS = 200_000;

/** Creates Pods without pause from before `disturb` starts until after it ends. All must succeed and be patched. */
export async function expectNoPodMissed(namespace: string, label: string, disturb: () => Promise<unknown>) {
  const tally = { sent: 0, unpatched: 0, failures: [] as string[] };
  const deadline = Date.now() + MAX_MS;
  const isWithinBounds = () => tally.sent < MAX_PODS && Date.now() < deadline;
  let isOver = false;

  const client = async () => {
    while (isWithinBounds() && (!isOver || tally.sent < MIN_PODS)) {
      tally.sent++;
      const { status, body } = await post(dryRunPath(namespace), pod(slowStarter()));
      if (status !== 201) tally.failures.push(body.message);
      else if (!body.spec.containers[0].startupProbe || !body.spec.containers[0].lifecycle) tally.unpatched++;
    }
  };
  const clients = Promise.all(Array.from({ length: CLIENTS }, client));
  try {
    await eventually(() => expect(tally.sent).toBeGreaterThan(50));
    await disturb();
    expect(isWithinBounds(), 'the load outlasted the disturbance').toBe(true);
  } finally {
    isOver = true;
    await clients;
  }
  console.log(`${label}: ${tally.sent} Pods, ${tally.failures.length} failed, ${tally.unpatched} unpatched`);
  expect(tally).toMatchObject({ failures: [], unpatched: 0 });
  expect(tally.sent).toBeGreaterThanOrEqual(MIN_PODS);
}
