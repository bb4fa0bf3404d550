import { defineConfig } from 'vitest/config';

const project = (name, include, exclude = []) => ({ test: { name, include, exclude, testTimeout: 180_000 } });

// test/cluster has a configuration of its own.
export default defineConfig({
  test: {
    // Most of a test's time is spent waiting for a process.
    maxWorkers: 3,
    projects: [
      project('node', ['test/**/*.test.ts'], ['test/cluster/**', 'test/package/**', 'test/browser/**']),
      // These need Chromium.
      project('browser', ['test/browser/*.test.ts']),
      // These install from the npm registry.
      project('package', ['test/package/*.test.ts']),
    ],
  },
});
