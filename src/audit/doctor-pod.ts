import { DOCTOR_LABEL } from '../admission/doctor.js';
import type { JsonObject } from '../base/json.js';
import type { KubeApi } from '../cluster/api.js';
import { ClusterError, type Answer } from '../cluster/errors.js';

/** A dry run that is harmless to the restricted Pod Security level and to quotas, so that nothing else turns it away. */
export async function sendDoctorPod(
  api: KubeApi,
  namespace: string,
  fields: JsonObject = {},
): Promise<Answer & { error?: ClusterError }> {
  const container = {
    name: 'doctor',
    image: 'none',
    resources: { limits: { cpu: '100m', memory: '64Mi' } },
    securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
    ...fields,
  };
  const body = {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { generateName: 'probeguard-doctor-', labels: { [DOCTOR_LABEL]: 'true' } },
    spec: {
      restartPolicy: 'Never',
      securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
      containers: [container],
    },
  };
  try {
    return await api.send({ method: 'POST', path: `/api/v1/namespaces/${namespace}/pods?dryRun=All`, body });
  } catch (error) {
    if (!(error instanceof ClusterError) || error.status === undefined) throw error;
    return { ...error.answer, error };
  }
}
