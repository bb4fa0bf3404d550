import type { V1LabelSelector, V1Service } from '@kubernetes/client-node';
import { hasKeys, type JsonObject } from '../base/json.js';
import { selectorOfLabels, selects } from '../policy/index.js';

/** As kubectl's `-l` takes it. */
export function formatSelector({ matchLabels = {}, matchExpressions = [] }: Partial<V1LabelSelector>): string {
  const expressions = matchExpressions.map(({ key, operator, values = [] }) =>
    operator.endsWith('In')
      ? `${key} ${operator.toLowerCase()} (${values.join()})`
      : `${operator === 'Exists' ? '' : '!'}${key}`,
  );
  return [...Object.entries(matchLabels).map(([key, value]) => `${key}=${value}`), ...expressions].join();
}

/** To follow a collection's path. Empty for a selector that selects everything. */
export function selectorQuery(selector: string): string {
  return selector && `?labelSelector=${encodeURIComponent(selector)}`;
}

/** Kubernetes ignores the selector of an ExternalName Service. */
export function hasSelector({ spec }: V1Service): boolean {
  return spec?.type !== 'ExternalName' && hasKeys(spec?.selector ?? {});
}

export function serviceSelects(service: V1Service, labels: JsonObject = {}): boolean {
  return hasSelector(service) && selects(selectorOfLabels(service.spec?.selector ?? {}), labels);
}
