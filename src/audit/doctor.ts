import type { V1EndpointSlice } from '@kubernetes/client-node';
import { WEBHOOKS } from '../admission/decision.js';
import { DOCTOR_LABEL, doctorAnswer } from '../admission/doctor.js';
import { valueAt } from '../base/json.js';
import type { KubeApi } from '../cluster/api.js';
import { ClusterError, hasStatus } from '../cluster/errors.js';
import { MODES, type Mode } from '../policy/index.js';
import { findInstallation, type Installation } from './installation.js';

export type Diagnosis =
  | { answered: true; mode: Mode; remark?: string }
  | { answered: false; cause: string; /** What the API server said, if it failed closed. */ refusal?: string };

/** Harmless to the restricted Pod Security level and to quotas, so that nothing else turns it away. */
const DOCTOR_POD = {
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { generateName: 'probeguard-doctor-', labels: { [DOCTOR_LABEL]: 'true' } },
  spec: {
    restartPolicy: 'Never',
    securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
    containers: [
      {
        name: 'doctor',
        image: 'none',
        resources: { limits: { cpu: '100m', memory: '64Mi' } },
        securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
      },
    ],
  },
};

/** Throws a ClusterError when the dry-run Pod is turned away before any webhook is due, so that nothing was learnt. */
export async function diagnose(api: KubeApi, namespace: string): Promise<Diagnosis> {
  const { warnings, error } = await sendDoctorPod(api, namespace);
  const [mutating, validating] = WEBHOOKS.map((webhook) =>
    MODES.find((mode) => warnings.includes(doctorAnswer(webhook, mode))),
  );
  if (mutating && validating) return { answered: true, mode: validating };
  if (error && !/failed calling webhook "[a-z.]+\.probeguard"/.test(error.message)) {
    if (!mutating) throw error;
    return { answered: true, mode: mutating, remark: `Only mutation was seen, because then: ${error.message}` };
  }
  return { answered: false, cause: await likelyCause(api, namespace), refusal: error?.message };
}

async function sendDoctorPod(api: KubeApi, namespace: string): Promise<{ warnings: string[]; error?: ClusterError }> {
  try {
    return await api.send({
      method: 'POST',
      path: `/api/v1/namespaces/${namespace}/pods?dryRun=All`,
      body: DOCTOR_POD,
    });
  } catch (error) {
    if (!(error instanceof ClusterError) || error.status === undefined) throw error;
    return { warnings: error.answer.warnings, error };
  }
}

async function likelyCause(api: KubeApi, namespace: string): Promise<string> {
  try {
    const installation = await findInstallation(api);
    if (!installation?.isComplete) {
      return 'no configuration: probeguard is not installed, has enabled=false, or its webhook configuration was deleted';
    }
    if (installation.excludedNamespaces.includes(namespace)) {
      return `the namespace ${namespace} is excluded from the webhook; try another with -n`;
    }
    return await causeInInstallation(api, installation);
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    return `unknown, because a permission is missing: ${error.message}`;
  }
}

async function causeInInstallation(api: KubeApi, { name, namespace, entries }: Installation): Promise<string> {
  const { items } = await api.get<{ items: V1EndpointSlice[] }>(
    `/apis/discovery.k8s.io/v1/namespaces/${namespace}/endpointslices?labelSelector=kubernetes.io/service-name%3D${name}`,
  );
  const ready = items.find(({ endpoints }) =>
    (endpoints as typeof endpoints | null)?.some(({ conditions }) => conditions?.ready),
  );
  const logs = `kubectl logs -n ${namespace} deployment/${name}`;
  if (entries.some(({ clientConfig }) => !clientConfig.caBundle)) {
    return `no caBundle in the webhook configuration${ready ? '' : ', and no ready endpoint'}; see ${logs}`;
  }
  if (!ready) return `no ready endpoint behind the Service ${namespace}/${name}; see kubectl get pods -n ${namespace}`;
  if (await reachesReplica(api, namespace, name)) {
    return `the API server reaches a replica, so caBundle may not match its certificate, or the Service does not route; see ${logs}`;
  }
  const port = ready.ports?.find((candidate) => candidate.name === 'https')?.port;
  return `a blocked port: the replicas are ready, but the API server cannot connect to their port ${port ?? 'https'}; check firewalls and NetworkPolicies`;
}

/** The API server's proxy takes the same network path as a review, but checks no certificate. */
async function reachesReplica(api: KubeApi, namespace: string, name: string): Promise<boolean> {
  try {
    await api.get(`/api/v1/namespaces/${namespace}/services/https:${name}:https/proxy/`, {
      timeoutMs: 5000,
      noRetry: true,
    });
    return true;
  } catch (error) {
    // A replica has no such route, and its 404 is no Status object.
    return hasStatus(error, 404) && valueAt(error.answer.body, ['kind']) !== 'Status';
  }
}
