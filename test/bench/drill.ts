import assert from 'node:assert/strict';
import { httpd, startDrill } from '../cluster/support/drill.js';
import { deleteNamespaces, namespace } from '../cluster/support/kubectl.js';
import { deployment, http } from '../support/objects.js';
import { interleave, median, report } from './results.js';

const BUDGET_SECONDS = 45;

/** All three experiments on a quick, well-behaved server, from the command's start until nothing is left. */
export async function benchDrill() {
  const ns = await namespace('drill');
  const server = deployment(httpd('app', 8080, { livenessProbe: http('/hostname') }));
  const { whole } = await interleave({
    async whole() {
      const start = performance.now();
      const { code, stdout, stderr } = await startDrill(ns, server, '--yes').ended;
      assert.equal(code, 0, stderr + stdout);
      return (performance.now() - start) / 1000;
    },
  });
  await deleteNamespaces();
  report('seconds for a whole drill, against its budget', median(whole), BUDGET_SECONDS, { atMost: 1 });
}
