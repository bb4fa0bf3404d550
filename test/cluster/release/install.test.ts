import { afterAll, beforeAll, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { transcriptsOf } from '../../support/docs.js';
import { deployment, pod, sharedEndpoint } from '../../support/objects.js';
import { eventually, output, probeguard } from '../../support/process.js';
import { dryRun, kubectl, namespace } from '../support/kubectl.js';
import { cleanUp, helm, HOME, installAsReadmeSays, ownedKinds, RELEASE, upgrade } from '../support/release.js';

let ns: string;
beforeAll(async () => {
  ns = await namespace('install');
  await installAsReadmeSays();
});
afterAll(cleanUp);

test('kubectl prints what the README shows', async () => {
  const transcripts = transcriptsOf('kubectl');
  expect(transcripts).toHaveLength(2);
  for (const { args, printed } of transcripts) {
    const { stdout, stderr } = await kubectl(`${args.join(' ')} -n ${ns}`);
    for (const part of printed.split(' ... ')) expect(stderr + stdout).toContain(part);
  }
});

test("the notes' kubectl line shows both webhooks answering", async () => {
  const line = /kubectl (run .*)/.exec(await output(helm(`get notes ${RELEASE}`)))![1];
  const { stderr } = await kubectl(`${line} -n ${ns}`);
  expect(stderr).toContain('probeguard answered /mutate in mode enforce');
  expect(stderr).toContain('probeguard answered /validate in mode enforce');
});

test("the notes and the doctor say whose images are refused, and another's is only warned of", async () => {
  const whose = 'refuses only images that match registry.example/*';
  expect(await output(helm(`get notes ${RELEASE}`))).toContain(whose);
  expect(await output(probeguard(['doctor', '-n', ns]))).toContain(whose);
  expect(await dryRun(ns, deployment(sharedEndpoint({ image: 'vendor.example/db' })))).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('will patch the Pods: liveness failureThreshold 12'),
  });
});

test.each([RELEASE, `${RELEASE}-observer`])(
  'the Pod of %s has no finding, and meets the restricted level',
  async (name) => {
    const restricted = await namespace('own', 'enforce', { 'pod-security.kubernetes.io/enforce': 'restricted' });
    const documents = parseAllDocuments(await output(helm(`get manifest ${RELEASE}`))).map((document) =>
      document.toJS(),
    );
    const own = documents.find((object) => object?.kind === 'Deployment' && object.metadata.name === name);
    own.metadata.namespace = restricted;
    own.spec.template.spec.serviceAccountName = 'default';
    expect(await dryRun(restricted, own)).toMatchObject({ code: 0, stderr: '' });

    const created = await dryRun(restricted, { ...pod([]), spec: own.spec.template.spec });
    expect(created).toMatchObject({ code: 0, stderr: '' });
    expect(JSON.parse(created.stdout).metadata.annotations).toBeUndefined();
  },
);

test('the image adds less than 15 MB to its base', async () => {
  const sum = "fs.readdirSync('/app',{recursive:true}).reduce((n,f)=>n+fs.statSync('/app/'+f).size,0)";
  const bytes = Number(await output(kubectl(`exec -n ${HOME} deployment/${RELEASE} -- node -p ${sum}`)));
  expect(bytes).toBeGreaterThan(1e6);
  expect(bytes).toBeLessThan(15e6);
});

test('a bad policy is refused by helm upgrade, with the name of the key', async () => {
  const { code, stderr } = await upgrade({ policy: { rules: { 'missing-prestop': { sleepSecs: 5 } } } });
  expect(code).toBe(1);
  expect(stderr).toContain('sleepSecs');
});

test('helm uninstall leaves nothing behind', async () => {
  expect(await ownedKinds()).toEqual(expect.arrayContaining(['Secret', 'ClusterRole', 'ValidatingAdmissionPolicy']));
  await output(helm(`uninstall ${RELEASE}`));
  await eventually(async () => expect(await ownedKinds()).toEqual([]));
});
