import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { EXECUTABLE, probeguard, run, withFolder } from '../support/process.js';

const MANY = `---\n${readFileSync('examples/shared-endpoint.yaml', 'utf8')}`.repeat(10);

test.concurrent.each([['check -o json a.yaml'], ['fix a.yaml'], ['fix -'], ['explain a.yaml'], ['check --help']])(
  '%s gives exit 2 when a file takes only part of its output',
  (command) =>
    withFolder({ 'a.yaml': MANY }, async (cwd) => {
      const args = command.split(' ');
      const into = (limit: string) =>
        run('sh', ['-c', `ulimit -f ${limit}; "$@" <a.yaml >out`, 'sh', process.execPath, EXECUTABLE, ...args], {
          cwd,
        });
      expect(await into('1')).toMatchObject({ code: 2, stderr: expect.stringContaining('cannot write the output') });
      const piped = await probeguard(args, { cwd, input: MANY });
      expect([(await into('1000')).code, readFileSync(`${cwd}/out`, 'utf8')]).toEqual([piped.code, piped.stdout]);
    }),
);

/** 20,000 findings, whose SARIF is a string of over 50 MB if it is ever held whole. */
const CROWDED =
  `---\napiVersion: v1\nkind: Pod\nmetadata: {name: ${'名'.repeat(130)}}\nspec: {containers: [${'{},'.repeat(1000)}]}\n`.repeat(
    20,
  );

test.concurrent('a report that is too large for the heap as one string is still written whole', async () => {
  const args = ['--max-old-space-size=72', EXECUTABLE, 'check', '-o', 'sarif', '-'];
  const { code, stdout } = await run(process.execPath, args, { input: CROWDED });
  expect([code, JSON.parse(stdout).runs[0].results.length]).toEqual([0, 20_000]);
});

test.concurrent('a reader that leaves early does not change the exit code', async () => {
  const script = '{ "$@"; echo "exit $?" >&2; } | head -c 1';
  const check = [process.execPath, EXECUTABLE, 'check', '-o', 'json', '--fail-on', 'warn', '-'];
  expect(await run('sh', ['-c', script, 'sh', ...check], { input: CROWDED })).toMatchObject({
    stdout: '{',
    stderr: 'exit 1\n',
  });
});
