import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { afterAll, expect, test } from 'vitest';
import { deployment } from '../../support/objects.js';
import { eventually, EXECUTABLE, withFolder } from '../../support/process.js';
import { BUSYBOX, httpd, leftIn } from '../support/drill.js';
import { deleteNamespaces, namespace } from '../support/kubectl.js';

afterAll(deleteNamespaces);

const web = JSON.stringify(deployment(httpd('app', 8080), { spec: { terminationGracePeriodSeconds: 1 } }));
const QUESTION = /namespace drill-terminal-\w+ of the context .*real credentials.*Run it\? \[y\/N\]/s;
const CLOCK = /\[K. +1 s {2}dependency: the copy can reach nothing/;

test.concurrent.for([
  ['Enter runs nothing', [[QUESTION, '\r']], 2, /\[y\/N\](?!.*creating).*nothing was run/s],
  [
    'y shows live progress, and Ctrl-C removes the copy',
    [
      [QUESTION, 'y\r'],
      [CLOCK, '\x03'],
    ],
    130,
    /interrupted/,
  ],
] as const)('on a terminal it asks first: %s', async ([, dialogue, code, ending]) => {
  const ns = await namespace('drill-terminal');
  await withFolder({ 'web.json': web }, async (folder) => {
    const command = `exec node ${EXECUTABLE} drill -f web.json -n ${ns} --helper-image ${BUSYBOX} --cut-seconds 200`;
    // util-linux's `script` gives it a terminal.
    const terminal = spawn('script', ['-qec', command, '/dev/null'], {
      cwd: folder,
      env: { ...process.env, TERM: 'xterm' },
    });
    const ended = once(terminal, 'close');
    let screen = '';
    terminal.stdout.on('data', (chunk) => (screen += chunk));
    for (const [prompt, keys] of dialogue) {
      await eventually(() => expect(screen).toMatch(prompt), 120);
      terminal.stdin.write(keys);
    }
    expect((await ended)[0], screen).toBe(code);
    expect(screen).toMatch(ending);
  });
  expect(await leftIn(ns)).toEqual([]);
});
