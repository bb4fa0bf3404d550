import { chmodSync, rmSync } from 'node:fs';
import { build } from 'esbuild';

// Bundling is what lets `check` start quickly, and it drops the 50 MiB of @kubernetes/client-node that we never call.
// The server's own libraries gain nothing from it, and find files at run time.
const NOT_BUNDLED = ['fastify', 'pino', 'prom-client', '@peculiar/x509', 'reflect-metadata'];

// Bundled CommonJS libraries call `require` for Node's own modules.
const BANNER = `#!/usr/bin/env node
import { createRequire as createBundleRequire } from 'node:module';
const require = createBundleRequire(import.meta.url);`;

rmSync('dist', { recursive: true, force: true });
await build({
  entryPoints: { probeguard: 'src/cli/main.ts' },
  outdir: 'dist',
  bundle: true,
  splitting: true,
  platform: 'node',
  target: 'node20.19',
  format: 'esm',
  external: NOT_BUNDLED,
  // A library of the Kubernetes client loads Node's own `punycode`, which prints a deprecation warning.
  alias: { punycode: 'punycode/punycode.js' },
  banner: { js: BANNER },
  logLevel: 'warning',
});
chmodSync('dist/probeguard.js', 0o755);
