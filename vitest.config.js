import { defineConfig } from 'vitest/config';

// The tests that need only Node. test/cluster has its own configuration.
export default defineConfig({
  test: { include: ['test/**/*.test.ts'], exclude: ['test/cluster/**'], testTimeout: 60_000, hookTimeout: 60_000 },
});
