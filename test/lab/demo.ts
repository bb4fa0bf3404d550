import { stringify } from 'yaml';
import { get, kubectl, namespace } from '../cluster/support/kubectl.js';
import { cleanUp, install } from '../cluster/support/release.js';

console.log('installing the chart with its default values');
await install({});
try {
  const ns = await namespace('demo');
  const apply = async (file: string) => {
    const { code, stdout, stderr } = await kubectl(`apply -n ${ns} -f ${file}`);
    console.log(`\n$ kubectl apply -f ${file}\n${stderr}${stdout}`.trimEnd());
    return code;
  };
  const codes = [await apply('examples/shared-endpoint.yaml'), await apply('examples/slow-starter.yaml')];

  const { terminationGracePeriodSeconds, containers } = (await get(`pod search -n ${ns}`)).spec;
  const [{ startupProbe, lifecycle }] = containers;
  console.log(`\nWhat the Pod has gained:\n\n${stringify({ startupProbe, lifecycle, terminationGracePeriodSeconds })}`);
  if (codes.join() !== '1,0' || !startupProbe) throw new Error('expected one refusal and one repair');
} finally {
  await cleanUp();
}
