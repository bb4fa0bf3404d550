import { defineConfig } from 'vitest/config';

const project = (name, include, exclude = []) => ({ test: { name, include, exclude, testTimeout: 60_000 } });

// test/cluster has a configuration of its own.
export default defineConfig({
  test: {
    projects: [
      project('node', ['test/**/*.test.ts'], ['test/cluster/**', 'test/package/**']),
      // These install from the npm registry.
      project('package', ['test/package/*.test.ts']),
    ],
  },
});
