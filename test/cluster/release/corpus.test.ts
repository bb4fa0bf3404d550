import { afterAll, expect, test } from 'vitest';
import { probeguard } from '../../support/process.js';
import { CORPUS, dryRunIn, podOf, withSelector, workloadsIn } from '../support/corpus.js';
import * as k from '../support/kubectl.js';
import { cleanUp, installAsReadmeSays } from '../support/release.js';

afterAll(cleanUp);

test('installed as the README says, every workload is admitted, and its Pods are valid and patched', async () => {
  const [ns, control, workloads] = await Promise.all([
    k.namespace('stock'),
    k.namespace('control', 'disabled'),
    workloadsIn(CORPUS),
    installAsReadmeSays(),
  ]);
  const [pods, invalid]: [any[], string[]] = [[], []];
  for (const { file, object } of workloads) {
    const sent = object.kind === 'Pod' ? podOf(object) : withSelector(object);
    const [without, admitted, pod] = await Promise.all([
      dryRunIn(control, sent),
      dryRunIn(ns, sent),
      dryRunIn(ns, podOf(object)),
    ]);
    if (without.status !== 201) invalid.push(`${file}: ${without.body.message}`);
    else
      expect([admitted.status, pod.status], `${file}: ${admitted.body.message ?? pod.body.message}`).toEqual([
        201, 201,
      ]);
    if (pod.status === 201) pods.push(pod.body);
  }
  const patched = pods.filter(({ metadata }) => metadata.annotations?.['probeguard/patched']);
  console.log(
    `corpus: ${workloads.length - invalid.length} admitted, ${patched.length} patched; invalid even without the webhook:`,
    invalid,
  );
  expect(invalid.length).toBeLessThanOrEqual(3);
  expect(patched.length).toBeGreaterThan(100);

  const { stdout } = await probeguard(['check', '-o', 'json', '--mode=patch', '-'], {
    input: JSON.stringify(k.listOf(...pods)),
  });
  expect(JSON.parse(stdout).findings.filter(({ action }: any) => action !== 'warn')).toEqual([]);
});
