import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { buildImage, fail, NEWEST, OLDEST, ownCluster, withLab } from './lab.js';

// npm run test:cluster -- [--corpus FOLDER] [FILTER...]
const { values, positionals: filters } = parseArgs({ options: { corpus: { type: 'string' } }, allowPositionals: true });

/** What also runs on the oldest Kubernetes and Helm that the chart supports. */
const ON_OLDEST = ['admission', 'chart', 'install', 'permissions'];

if (values.corpus === undefined) console.log('Left out: the corpus tests, which need --corpus FOLDER.');
else if (!existsSync(values.corpus)) fail(`there is no corpus at ${values.corpus}`);

const env = { CLUSTER_CORPUS: values.corpus ? resolve(values.corpus) : '' };
const vitest = (names: string[]) => ['npx', 'vitest', 'run', '--config=test/cluster/vitest.config.js', ...names];

const own = ownCluster();
if (own) {
  console.log('Left out: test/cluster/lab-only, which stops the API server and reads its audit log.');
  process.exit(own(vitest(filters), { ...env, KUBE_LAB: '' }));
}

buildImage();
process.exitCode =
  withLab(NEWEST, (run) => run(vitest(filters), env)) ||
  (filters.length === 0 ? withLab(OLDEST, (run) => run(vitest(ON_OLDEST), env)) : 0);
