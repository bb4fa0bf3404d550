import { chmodSync, rmSync } from 'node:fs';
import { build } from 'esbuild';
import manifest from '../package.json' with { type: 'json' };

/** What `check` needs goes into one CommonJS file, which Node starts quickest. */
const INLINED = ['commander', 'fast-json-patch', 'picocolors', 'shell-quote', 'yaml', 'zod'];

/** Bundled on its own and loaded on demand. That drops the generated API classes, and 40 MiB of memory with them. */
const KUBERNETES_CLIENT = '@kubernetes/client-node/dist/config.js';

const common = {
  outdir: 'dist',
  outExtension: { '.js': '.cjs' },
  bundle: true,
  platform: 'node',
  target: 'node20.19',
  logLevel: 'warning',
} as const;

rmSync('dist', { recursive: true, force: true });
await build({
  ...common,
  entryPoints: { 'kubernetes-client': KUBERNETES_CLIENT },
  // A library of the Kubernetes client loads Node's own `punycode`, which prints a deprecation warning.
  alias: { punycode: 'punycode/punycode.js' },
});
await build({
  ...common,
  entryPoints: { probeguard: 'src/cli/main.ts' },
  external: [
    './kubernetes-client.cjs',
    ...Object.keys(manifest.dependencies).filter((name) => !INLINED.includes(name)),
  ],
  // yaml's default build is ES modules, of which the unused parts can be dropped.
  alias: { [KUBERNETES_CLIENT]: './kubernetes-client.cjs', yaml: './node_modules/yaml/browser/index.js' },
  banner: { js: '#!/usr/bin/env node' },
});
chmodSync('dist/probeguard.cjs', 0o755);
