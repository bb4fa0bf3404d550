// Builders for the objects that tests send. Each starts from something with no finding.

export const http = (path: string, port: number | string = 8080, timing = {}) => ({
  httpGet: { path, port },
  ...timing,
});
export const exec = (...command: string[]) => ({ exec: { command } });
export const sleepHook = (seconds: number) => ({ preStop: { sleep: { seconds } } });

export const soundContainer = (fields: any = {}) => ({
  name: 'app',
  image: 'app:1',
  startupProbe: http('/livez'),
  livenessProbe: http('/livez'),
  readinessProbe: http('/readyz'),
  lifecycle: sleepHook(5),
  ...fields,
});

/** Needs both default patches, and is not refused. */
export const slowStarter = (fields: any = {}) =>
  soundContainer({ startupProbe: undefined, lifecycle: undefined, ...fields });

/** Has all three mistakes. */
export const sharedEndpoint = (fields: any = {}) =>
  slowStarter({ livenessProbe: http('/healthz'), readinessProbe: http('/healthz'), ...fields });

export interface Extras {
  name?: string;
  metadata?: any;
  spec?: any;
}

/** Through JSON, so that what is undefined is absent and nothing is shared. */
export const plain = (value: unknown): any => JSON.parse(JSON.stringify(value));

export function pod(containers: any, { name = 'web', metadata, spec }: Extras = {}) {
  return plain({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, ...metadata },
    spec: { containers: [containers].flat(), ...spec },
  });
}

const API_VERSIONS: Record<string, string> = {
  ReplicationController: 'v1',
  Rollout: 'argoproj.io/v1alpha1',
  DeploymentConfig: 'apps.openshift.io/v1',
  Job: 'batch/v1',
  Node: 'v1',
  StrimziPodSet: 'core.strimzi.io/v1beta2',
};

/** `metadata` and `spec` are the template's. */
export function workload(kind: string, containers: any, { name = 'web', metadata, spec }: Extras = {}) {
  const labels = { app: name };
  return plain({
    apiVersion: API_VERSIONS[kind] ?? 'apps/v1',
    kind,
    metadata: { name },
    spec: {
      selector: kind === 'ReplicationController' ? labels : { matchLabels: labels },
      serviceName: kind === 'StatefulSet' ? name : undefined,
      template: { metadata: { labels, ...metadata }, spec: { containers: [containers].flat(), ...spec } },
    },
  });
}

export const deployment = (containers: any, extras?: Extras) => workload('Deployment', containers, extras);

export function ownedBy(kind: string, apiVersion = API_VERSIONS[kind] ?? 'apps/v1') {
  return { ownerReferences: [{ apiVersion, kind, name: 'owner', uid: 'owner-uid', controller: true }] };
}

/** What Istio makes of a container whose two probes both go to `/healthz`, and the proxy beside it. */
export function behindIstio(image = 'app:1', readinessPath = '/healthz') {
  const original = (path: string) => ({ httpGet: { path, port: 8080, scheme: 'HTTP' }, timeoutSeconds: 1 });
  const probers = { '/app-health/app/livez': original('/healthz'), '/app-health/app/readyz': original(readinessPath) };
  return [
    slowStarter({
      image,
      livenessProbe: http('/app-health/app/livez', 15020),
      readinessProbe: http('/app-health/app/readyz', 15020),
    }),
    { name: 'istio-proxy', image, env: [{ name: 'ISTIO_KUBE_APP_PROBERS', value: JSON.stringify(probers) }] },
  ];
}

export function reviewOf(object: any, request: any = {}) {
  const operation = request.oldObject ? 'UPDATE' : 'CREATE';
  return {
    apiVersion: 'admission.k8s.io/v1',
    kind: 'AdmissionReview',
    request: { uid: 'uid-1', operation, namespace: 'shop', userInfo: { username: 'developer' }, object, ...request },
  };
}
