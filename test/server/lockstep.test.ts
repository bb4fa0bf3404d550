import { connect } from 'node:tls';
import { text } from 'node:stream/consumers';
import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Lockstep } from '../../src/server/lockstep.js';
import { pod, reviewOf, sharedEndpoint, slowStarter } from '../support/objects.js';
import { withServer } from '../support/server.js';

function* stepsOf(name: string, count: number, done: string[]) {
  for (let step = 1; step <= count; step++) yield void done.push(name + step);
}

test('what arrives in one turn takes each step together', async () => {
  const [lockstep, done] = [new Lockstep(), []];
  lockstep.add(stepsOf('a', 1, done), 4096);
  lockstep.add(stepsOf('b', 3, done), 4096);
  lockstep.add(stepsOf('c', 2, done), 4096);
  expect(done).toEqual([]);
  await setImmediate();
  expect(done).toEqual(['a1', 'b1', 'c1', 'b2', 'c2', 'b3']);
});

test('128 KiB never wait, and what comes after them still runs', async () => {
  const [lockstep, done] = [new Lockstep(), []];
  for (const name of 'abc') lockstep.add(stepsOf(name, 1, done), 64 * 1024);
  expect(done).toEqual(['a1', 'b1']);
  await setImmediate();
  expect(done).toEqual(['a1', 'b1', 'c1']);
});

test('reviews that arrive together each get their own answer, and a bad one harms no other', () =>
  withServer({}, async ({ port, ca }) => {
    const bodies = [
      JSON.stringify(reviewOf(pod(sharedEndpoint()), { uid: 'refused' })),
      'junk',
      JSON.stringify(reviewOf(pod(slowStarter()), { uid: 'allowed' })),
    ];
    const requests = bodies.map((body, index) => {
      const connection = index === bodies.length - 1 ? 'close' : 'keep-alive';
      const headers = ['host: x', `connection: ${connection}`, `content-length: ${body.length}`];
      return ['POST /validate HTTP/1.1', ...headers, '', body].join('\r\n');
    });
    const socket = connect({ host: '127.0.0.1', port, ca });
    socket.write(requests.join(''));
    expect((await text(socket)).match(/HTTP\/1.1 \d+|"uid":"\w+","allowed":\w+/g)).toEqual([
      'HTTP/1.1 200',
      '"uid":"refused","allowed":false',
      'HTTP/1.1 400',
      'HTTP/1.1 200',
      '"uid":"allowed","allowed":true',
    ]);
  }));
