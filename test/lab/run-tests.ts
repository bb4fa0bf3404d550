import { existsSync, readdirSync } from 'node:fs';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import {
  buildImage,
  buildReleasedImage,
  fail,
  loadImage,
  must,
  NEWEST,
  OLDEST,
  ownCluster,
  RELEASED,
  withLab,
  type Run,
} from './lab.js';

// npm run test:cluster -- [--corpus FOLDER] [FILTER...], and the same for test:disruptions
const { values, positionals: filters } = parseArgs({
  options: { corpus: { type: 'string' }, disruptions: { type: 'boolean' } },
  allowPositionals: true,
});
const suites = values.disruptions ? ['disruptions'] : ['shared', 'release'];

/** What also runs on the oldest Kubernetes and Helm that the chart supports. */
const ON_OLDEST = ['admission', 'chart', 'install', 'permissions'];

if (values.corpus && !existsSync(values.corpus)) fail(`there is no corpus at ${values.corpus}`);
if (!values.corpus && !values.disruptions) console.log('Left out: the corpus tests, which need --corpus FOLDER.');

const filesOf = (suite: string, names: string[]) =>
  readdirSync(`test/cluster/${suite}`)
    .map((file) => `test/cluster/${suite}/${file}`)
    .filter((file) => names.length === 0 || names.some((name) => file.slice('test/cluster/'.length).includes(name)));
if (suites.every((suite) => filesOf(suite, filters).length === 0)) fail(`no test file matches ${filters.join(' or ')}`);

/** Every suite runs, and the exit code is that of the worst. */
function runSuites(run: Run, names: string[], env = {}): number {
  const codes = suites.map((suite) => {
    const files = filesOf(suite, names);
    const settings = { CLUSTER_SUITE: suite, CLUSTER_CORPUS: values.corpus ? resolve(values.corpus) : '', ...env };
    return files.length && run(['npx', 'vitest', 'run', '--config=test/cluster/vitest.config.js', ...files], settings);
  });
  return Math.max(...codes);
}

const own = ownCluster();
if (own) {
  console.log('Left out: the *.lab.test.ts files, which need the inside of the lab.');
  process.exit(runSuites(own, filters, { KUBE_LAB: '' }));
}

const hasUpgrade = !values.disruptions && filesOf('release', filters).some((file) => file.includes('upgrade'));
buildImage();
if (hasUpgrade) buildReleasedImage();
// Its test asks for this image too, but inside the lab nothing can be fetched.
if (values.disruptions && filesOf('disruptions', filters).some((file) => file.includes('drill-servers'))) {
  must(['test/cluster/programs/servers-image.sh']);
}
process.exitCode =
  withLab(NEWEST, (run) => (hasUpgrade && loadImage(RELEASED.image)) || runSuites(run, filters)) ||
  (filters.length === 0 && !values.disruptions ? withLab(OLDEST, (run) => runSuites(run, ON_OLDEST)) : 0);
