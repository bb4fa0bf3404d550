import assert from 'node:assert/strict';
import { stringify } from 'yaml';
import { connect } from '../cluster/support/api.js';
import { namespace } from '../cluster/support/kubectl.js';
import { deployment } from '../support/objects.js';
import { EXECUTABLE, output, run, withFolder } from '../support/process.js';
import { interleave, median, report } from './results.js';
import { usualPod } from './usual-pod.js';

const AUDITED_PODS = 5000;
const PRINT_PEAK = '--import=data:text/javascript,process.on("exit",()=>console.error(process.resourceUsage().maxRSS))';

async function timed(args: string[], expected: string) {
  const start = performance.now();
  // Loading extra CAs can take longer than Node's whole start, which would flatter every ratio.
  const result = run(process.execPath, args, { env: { NODE_EXTRA_CA_CERTS: '' } });
  assert.ok((await output(result)).includes(expected));
  return { ms: performance.now() - start, stderr: (await result).stderr };
}

const ms = (samples: { ms: number }[]) => median(samples.map((sample) => sample.ms));

export async function benchCommandLine() {
  const check = (file: string, workloads: number) => () => timed([EXECUTABLE, 'check', file], `${workloads} workload`);
  const start = await interleave(
    { node: () => timed(['-e', '0'], ''), check: check('examples/slow-starter.yaml', 1) },
    31,
  );
  report(`ms for check on one file, against node -e 0 (Node ${process.version})`, ms(start.check), ms(start.node), {
    atMost: 3,
  });

  const document = `---\n${stringify(deployment(usualPod().spec.containers))}`;
  await withFolder({ small: document.repeat(200), large: document.repeat(2000) }, async (folder) => {
    const sizes = await interleave({ small: check(`${folder}/small`, 200), large: check(`${folder}/large`, 2000) });
    report('ms for check on 2,000 workloads, against 200', ms(sizes.large), ms(sizes.small), { atMost: 12 });
  });

  await createUnpatchedPods();
  const { audits } = await interleave({
    audits: () => timed([PRINT_PEAK, EXECUTABLE, 'audit', '-A'], `${2 * AUDITED_PODS} patch`),
  });
  const peakMiB = median(audits.map(({ stderr }) => Number(stderr.trim().split('\n').at(-1)) / 1024));
  report('seconds for audit of 5,000 Pods, against the limit', ms(audits) / 1000, 10, { atMost: 1 });
  report('its peak memory in MiB, against the limit', peakMiB, 300, { atMost: 1 });
}

/** With no controller, so that each has its own entry in the report, and with no scheduler, so that none runs. */
async function createUnpatchedPods() {
  const [post, ns, { spec }] = [await connect(), await namespace('audited', 'warn'), usualPod()];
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
