import { expect, test } from 'vitest';
import { failure, inNamespace, namespaceNamed, withApiServer, type Reply } from '../support/api-server.js';
import { pod, sharedEndpoint } from '../support/objects.js';

const objects = [namespaceNamed('shop'), inNamespace('shop', pod(sharedEndpoint()))];

/** An audit during which the first `count` lists of Deployments get this reply. */
function auditThrough(reply: Reply, count: number) {
  const times: number[] = [];
  const intercept = ({ url }: any) => url.includes('/deployments') && times.push(Date.now()) <= count && reply;
  return withApiServer({ objects, intercept }, async ({ ask }) => {
    const { code, stdout } = await ask(['audit', '-o', 'json']);
    const { findings, errors } = JSON.parse(stdout);
    expect(findings[0]).toMatchObject({ rule: 'shared-endpoint', name: 'web' });
    return { code, times, errors: errors.map(({ message }: any) => message) };
  });
}

test.concurrent.each([429, 500, 503, 410])('%i is tried again', async (status) => {
  expect(await auditThrough(failure(status, 'later'), 2)).toMatchObject({ code: 1, errors: [], times: { length: 3 } });
});

test.concurrent('it waits for as long as Retry-After says', async () => {
  const { times } = await auditThrough(failure(429, 'later', { 'retry-after': '2' }), 1);
  expect(times[1] - times[0]).toBeGreaterThanOrEqual(1990);
});

test.concurrent.each([
  [failure(503, 'etcd is away'), 5, 'cannot read deployments (HTTP 503): etcd is away'],
  [
    { status: 410, body: { message: 'expired', metadata: { continue: 'a' } } },
    5,
    'cannot read deployments (HTTP 410): expired',
  ],
  [failure(429, 'much later', { 'retry-after': '3600' }), 1, 'cannot read deployments (HTTP 429): much later'],
  [{ body: { kind: 'Status' } }, 1, 'cannot read deployments (HTTP 200): the reply is no list'],
  [
    { body: '<html>Sign in' },
    1,
    expect.stringMatching(/^cannot read deployments \(HTTP 200\): .* something other than JSON/),
  ],
])('after %j it gives up, says so and reports the rest', async (reply, tries, message) => {
  expect(await auditThrough(reply, Infinity)).toMatchObject({ code: 2, errors: [message], times: { length: tries } });
});
