import { afterAll, beforeAll, expect, test } from 'vitest';
import { deployment, pod, sharedEndpoint, slowStarter } from '../../support/objects.js';
import { output } from '../../support/process.js';
import { apply, dryRun, namespace } from '../support/kubectl.js';
import { cleanUp, install, uninstall } from '../support/release.js';

let ns: string;
beforeAll(async () => {
  ns = await namespace('first');
});
afterAll(cleanUp);

test.each([1, 2, 3, 4, 5])('with default values, the first apply after the install is enforced (%i of 5)', async () => {
  await uninstall();
  await install({});
  const { stderr } = await apply(ns, deployment(sharedEndpoint()));
  expect(stderr).toContain('denied the request: shared-endpoint');
  expect(JSON.parse(await output(dryRun(ns, pod(slowStarter())))).spec.terminationGracePeriodSeconds).toBe(35);
});
