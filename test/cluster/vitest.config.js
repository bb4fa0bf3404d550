import { env } from 'node:process';
import { defineConfig } from 'vitest/config';

// `npm run test:cluster` sets these, and says what it leaves out.
const { CLUSTER_SUITE: suite, CLUSTER_CORPUS: corpus, KUBE_LAB: lab, KUBE_VERSION: version } = env;
const isShared = suite === 'shared';

export default defineConfig({
  test: {
    name: version,
    include: [`test/cluster/${suite}/*.test.ts`],
    exclude: [!corpus && '**/corpus.test.ts', !lab && '**/*.lab.test.ts'].filter(Boolean),
    // A webhook is cluster-wide. Files run side by side only where they share one release.
    globalSetup: isShared ? ['test/cluster/support/shared-release.ts'] : [],
    maxWorkers: isShared ? 4 : 1,
    maxConcurrency: 6,
    testTimeout: 240_000,
    hookTimeout: 240_000,
    reporters: ['verbose'],
  },
});
