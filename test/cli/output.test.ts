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
