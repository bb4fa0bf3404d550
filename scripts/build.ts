import { chmodSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { build, transformSync, type Plugin } from 'esbuild';

/** js-yaml makes its state by spreading, which V8 gives a new shape each time. Without that it parses a third faster. */
const withoutSpread: Plugin = {
  name: 'js-yaml without spread',
  setup: (builder) =>
    builder.onLoad({ filter: /js-yaml\.mjs$/ }, ({ path }) => ({
      contents: transformSync(readFileSync(path, 'utf8'), { supported: { 'object-rest-spread': false } }).code,
    })),
};

rmSync('dist', { recursive: true, force: true });
const { metafile } = await build({
  entryPoints: { probeguard: 'src/cli/main.ts', online: 'src/cli/online.ts' },
  external: ['#online'],
  outdir: 'dist',
  outExtension: { '.js': '.cjs' },
  bundle: true,
  platform: 'node',
  target: 'node20.19',
  supported: { 'dynamic-import': false },
  loader: { '.css': 'text', '.browser.js': 'text' },
  plugins: [withoutSpread],
  minifyWhitespace: true,
  lineLimit: 200,
  metafile: true,
  logLevel: 'warning',
});
chmodSync('dist/probeguard.cjs', 0o755);

const packages = new Set(
  Object.keys(metafile.inputs).flatMap((file) => /.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? []),
);
const licenses = [...packages].sort().flatMap((folder) =>
  readdirSync(folder)
    .filter((name) => /^(licen[cs]e|notice)/i.test(name))
    .map((name) => `${folder.replace(/.*node_modules\//, '')}\n\n${readFileSync(`${folder}/${name}`, 'utf8')}`),
);
writeFileSync('dist/THIRD-PARTY-LICENSES', licenses.join('\n\n'));
