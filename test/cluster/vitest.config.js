import { env } from 'node:process';
import { defineConfig } from 'vitest/config';

// `npm run test:cluster` sets these, and says what it leaves out.
const leftOut = [!env.CLUSTER_CORPUS && 'corpus', !env.KUBE_LAB && 'lab-only'].filter(Boolean);

export default defineConfig({
  test: {
    include: ['test/cluster/**/*.test.ts'],
    exclude: leftOut.map((folder) => `test/cluster/${folder}/**`),
    // A webhook is cluster-wide, so one file's release at a time.
    fileParallelism: false,
    maxConcurrency: 6,
    testTimeout: 240_000,
    hookTimeout: 240_000,
    reporters: ['verbose'],
  },
});
