import { expect, test } from 'vitest';
import { connectWithFiles } from '../../src/cluster/connect.js';
import { probeguard, withFolder } from '../support/process.js';

const config = (context: string, namespace?: string) =>
  JSON.stringify({
    'current-context': context,
    clusters: [{ name: 'shared', cluster: { server: `https://${context}.example` } }],
    users: [{ name: 'user', user: {} }],
    contexts: [{ name: context, context: { cluster: 'shared', user: 'user', namespace } }],
  });

test('as in kubectl, the first file to name something wins, and a missing file is passed over', () =>
  withFolder({ a: config('a', 'shop'), b: config('b') }, async (folder) => {
    const files = ['missing', 'a', 'b'].map((name) => `${folder}/${name}`);
    expect(connectWithFiles(files)).toMatchObject({
      context: 'a',
      namespace: 'shop',
      api: { server: 'https://a.example' },
    });
    expect(connectWithFiles(files, 'b')).toMatchObject({ namespace: 'default', api: { server: 'https://a.example' } });
  }));

test.each([
  [['--kubeconfig=missing'], 'no kubeconfig at missing'],
  [['--kubeconfig=a', '--context=b'], 'the kubeconfig has no context "b"'],
  [['--kubeconfig=broken'], 'cannot read the kubeconfig broken'],
])('audit %j exits with 2', (flags, message) =>
  withFolder({ a: config('a'), broken: 'token: hunter2\n  : [' }, async (cwd) => {
    const { code, stderr } = await probeguard(['audit', ...flags], { cwd });
    expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
    expect(stderr).not.toContain('hunter2');
  }),
);

test('an empty file and an unused broken context do no harm, and tokenFile is read', () => {
  const content = JSON.parse(config('a'));
  content.users[0].user.tokenFile = 'token';
  content.contexts.push({ name: 'typo', context: { namespace: 'x' } });
  return withFolder({ empty: '', a: JSON.stringify(content), token: 'from-file' }, async (folder) => {
    const { api }: any = connectWithFiles([`${folder}/empty`, `${folder}/a`]);
    expect(api.config.getCurrentUser().token).toBe('from-file');
  });
});
