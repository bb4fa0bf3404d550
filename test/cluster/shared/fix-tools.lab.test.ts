import { readFileSync, symlinkSync } from 'node:fs';
import { expect, test } from 'vitest';
import { output, probeguard, run, withFolder } from '../../support/process.js';

// These need programs that the lab installs, and no cluster.

const EXAMPLE = readFileSync('examples/shared-endpoint.yaml', 'utf8');
const FILES = {
  'a.yaml': `---\n${EXAMPLE}`.repeat(3),
  'deep/er/no last break.yaml': EXAMPLE.trimEnd(),
  'b/"quoted" \\ é\t\n.yaml': `\uFEFF${EXAMPLE.replaceAll('\n', '\r\n')}`,
  '::error::##[x].yaml': EXAMPLE,
  'behind/a-link': EXAMPLE,
};

test.each([['git apply'], ['git init -q && git apply'], ['patch --binary -p0'], ['patch --binary -p1']])(
  "%s takes the diff, whatever the files' names",
  (command) =>
    withFolder(FILES, async (cwd) => {
      symlinkSync('behind/a-link', `${cwd}/link.yaml`);
      const input = await output(probeguard(['fix', command.endsWith('1') ? cwd : '.'], { cwd }));
      await output(run('sh', ['-c', command], { cwd, input }));
      for (const [name, input] of Object.entries(FILES)) {
        const expected = await output(probeguard(['fix', '-'], { input }));
        expect([readFileSync(`${cwd}/${name}`, 'utf8'), expected === input]).toEqual([expected, false]);
      }
    }),
);

test.each([
  ['with GNU cp', {}],
  ['without it', { PATH: '' }],
])('a file keeps its owner and its ACL, and inherits none, %s', (_, env) =>
  withFolder({ 'own.yaml': EXAMPLE, 'none.yaml': EXAMPLE }, async (cwd) => {
    const shell = (script: string) => output(run('sh', ['-ec', script], { cwd }));
    await shell('chmod 600 own.yaml; chown 7:8 own.yaml; setfacl -m u:9:rw own.yaml; setfacl -d -m u:10:rw .');
    const before = await shell('getfacl *');
    expect(before).toContain('group::---\nmask::rw-');
    expect((await probeguard(['fix', '--write', '.'], { cwd, env })).stderr).toContain('made 6 repairs');
    expect(await shell('getfacl *')).toBe(before);
  }),
);
