import type { V1ValidatingWebhook, V1ValidatingWebhookConfiguration } from '@kubernetes/client-node';
import type { KubeApi } from '../cluster/api.js';
import { CONFIGURATION_PATHS } from '../cluster/certificate-store.js';

const SELECTOR = `labelSelector=${encodeURIComponent('app.kubernetes.io/name=probeguard')}`;

/** What the chart's webhook configurations say. Unlike a labelled ConfigMap, no tenant can forge them. */
export interface Installation {
  /** The Service, which shares its name with the Deployment and the policy's ConfigMap. */
  name: string;
  namespace: string;
  excludedNamespaces: string[];
  entries: V1ValidatingWebhook[];
  /** Whether both the mutating and the validating configuration are there. */
  isComplete: boolean;
}

export async function findInstallation(api: KubeApi): Promise<Installation | undefined> {
  const lists = await Promise.all(
    CONFIGURATION_PATHS.map((path) => api.get<{ items: V1ValidatingWebhookConfiguration[] }>(`${path}?${SELECTOR}`)),
  );
  const entries = lists.flatMap(({ items }) => items[0]?.webhooks ?? []);
  const service = entries[0]?.clientConfig.service;
  if (!service) return undefined;
  const exclusion = entries[0]?.namespaceSelector?.matchExpressions?.find(
    ({ key, operator }) => key === 'kubernetes.io/metadata.name' && operator === 'NotIn',
  );
  return {
    name: service.name,
    namespace: service.namespace,
    excludedNamespaces: exclusion?.values ?? [],
    entries,
    isComplete: lists.every(({ items }) => items.length > 0),
  };
}
