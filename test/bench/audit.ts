import assert from 'node:assert/strict';
import { post } from '../cluster/support/api.js';
import { namespace } from '../cluster/support/kubectl.js';
import { EXECUTABLE } from '../support/process.js';
import { interleave, median, report } from './results.js';
import { ms, timed } from './timed.js';
import { usualPod } from './usual-pod.js';

const AUDITED_PODS = 5000;

export async function benchAudit() {
  await createUnpatchedPods();
  const { audits } = await interleave({
    audits: () => timed([EXECUTABLE, 'audit', '-A'], `${2 * AUDITED_PODS} patch`),
  });
  const peakMiB = median(audits.map((sample) => sample.peakMiB));
  report('seconds for audit of 5,000 Pods, against the limit', ms(audits) / 1000, 10, { atMost: 1 });
  report('its peak memory in MiB, against the limit', peakMiB, 300, { atMost: 1 });
}

/** With no controller, so that each has its own entry in the report, and with no scheduler, so that none runs. */
async function createUnpatchedPods() {
  const [ns, { spec }] = [await namespace('audited', 'warn'), usualPod()];
  let created = 0;
  const client = async () => {
    while (created < AUDITED_PODS) {
      const pod = {
        apiVersion: 'v1',
        kind: 'Pod',
        metadata: { name: `web-${created++}` },
        spec: { ...spec, schedulerName: 'none' },
      };
      assert.equal((await post(`/api/v1/namespaces/${ns}/pods`, pod)).status, 201);
    }
  };
  await Promise.all(Array.from({ length: 4 }, client));
}
