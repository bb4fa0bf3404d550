import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { pod, reviewOf, sharedEndpoint } from '../support/objects.js';
import { output, run, withFolder } from '../support/process.js';
import { withServer } from '../support/server.js';

/** Each makes something to install from a copy of the checkout, and gives what `npm install` is to be told. */
const SOURCES = {
  async 'npm pack'(cwd: string) {
    await output(run('npm', ['ci', '--prefer-offline', '--ignore-scripts'], { cwd }));
    await output(run('npm', ['pack'], { cwd }));
    return `${cwd}/${readdirSync(cwd).find((name) => name.endsWith('.tgz'))}`;
  },
  async 'a git URL'(cwd: string) {
    const identity = ['-c', 'user.name=test', '-c', 'user.email=test@example.com'];
    for (const args of [['init'], ['add', '.'], [...identity, 'commit', '-m', 'copy']])
      await output(run('git', args, { cwd }));
    return `git+file://${cwd}`;
  },
};

async function copyCheckout(to: string) {
  const files = await output(run('git', ['ls-files', '--cached', '--others', '--exclude-standard']));
  for (const file of files.trim().split('\n')) cpSync(file, `${to}/${file}`);
}

test('installed as pre-commit installs it, the hook refuses the example', { timeout: 300_000 }, () =>
  withFolder({}, async (folder) => {
    await copyCheckout(`${folder}/source`);
    const url = await SOURCES['a git URL'](`${folder}/source`);
    const env = { NPM_CONFIG_PREFIX: folder, npm_config_prefix: folder, npm_config_global_prefix: folder };
    await output(run('npm', ['install', '--prefer-offline', '--install-links', '-g', url], { cwd: folder, env }));
    const [{ entry, args }] = parse(readFileSync('.pre-commit-hooks.yaml', 'utf8'));
    const [program, ...words] = entry.split(' ');
    const { code, stdout } = await run(`${folder}/bin/${program}`, [...words, ...args], { cwd: 'examples' });
    expect([code, stdout]).toEqual([1, expect.stringContaining('shared-endpoint.yaml:17')]);
  }),
);

test.each(Object.entries(SOURCES))('installed from %s, check and serve work', { timeout: 300_000 }, (_, prepare) =>
  withFolder({ 'user/package.json': '{}' }, async (folder) => {
    await copyCheckout(`${folder}/source`);
    await output(
      run('npm', ['install', '--prefer-offline', await prepare(`${folder}/source`)], { cwd: `${folder}/user` }),
    );

    const bin = `${folder}/user/node_modules/.bin`;
    for (const name of ['probeguard', 'kubectl-probeguard']) {
      const { code, stdout } = await run(`${bin}/${name}`, ['check', resolve('examples'), resolve('Dockerfile')], {
        cwd: folder,
      });
      expect([code, stdout]).toEqual([1, expect.stringContaining('2 workloads and 1 Dockerfile: 1 deny')]);
    }
    await withServer({ command: [`${bin}/probeguard`] }, async ({ post }) => {
      expect((await post('/validate', reviewOf(pod(sharedEndpoint())))).body.response.allowed).toBe(false);
    });
  }),
);
