import { chmodSync, rmSync } from 'node:fs';
import { build } from 'esbuild';
import manifest from '../package.json' with { type: 'json' };

// Bundling is what lets `check` start quickly, and it drops the 50 MiB of @kubernetes/client-node that we never call.
const BUNDLED = ['@kubernetes/client-node', 'commander', 'fast-json-patch', 'picocolors', 'shell-quote', 'yaml', 'zod'];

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
  external: Object.keys(manifest.dependencies).filter((name) => !BUNDLED.includes(name)),
  // A library of the Kubernetes client loads Node's own `punycode`, which prints a deprecation warning.
  alias: { punycode: 'punycode/punycode.js' },
  banner: { js: BANNER },
  logLevel: 'warning',
});
chmodSync('dist/probeguard.js', 0o755);
