import { must } from './kubectl.js';
import { definition } from './programs.js';
import { FAIL_CLOSED, install, uninstall } from './release.js';

/** The release that test/cluster/shared runs against. A test picks its settings by the name of its namespace. */
const VALUES = {
  ...FAIL_CLOSED,
  // Many Pods start at once here, and on two cores they can hold up the webhook for longer than its default.
  timeoutSeconds: 20,
  policy: {
    excludedNamespaces: ['platform-*'],
    overrides: [
      { namespaces: ['copying-*'], rules: { 'missing-startup-probe': { method: 'copy' } } },
      { namespaces: ['lenient-*'], rules: { 'shared-endpoint': { action: 'patch' } } },
      { namespaces: ['strict-*'], rules: { 'missing-startup-probe': { action: 'deny' } } },
    ],
  },
};

export async function setup() {
  await must('apply -f -', definition('Rollout', 'argoproj.io', 'v1alpha1'));
  await install(VALUES);
}

export async function teardown() {
  await must('delete mutatingwebhookconfiguration,crd -l probeguard-test');
  await uninstall();
}
