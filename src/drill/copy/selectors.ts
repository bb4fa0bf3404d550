import type { V1LabelSelector, V1PodDisruptionBudget, V1Service } from '@kubernetes/client-node';

type Labels = Partial<Record<string, string>>;

/** What a Pod with these labels would disturb even while it is not ready. */
export function whatWouldSelect(labels: Labels, services: V1Service[], budgets: V1PodDisruptionBudget[]): string[] {
  const publishing = services.filter(
    ({ spec }) => spec?.publishNotReadyAddresses && spec.selector && selects({ matchLabels: spec.selector }, labels),
  );
  const counting = budgets.filter(({ spec }) => spec?.selector && selects(spec.selector, labels));
  return [
    ...publishing.map(({ metadata }) => `Service ${metadata?.name ?? ''}, which has publishNotReadyAddresses`),
    ...counting.map(({ metadata }) => `PodDisruptionBudget ${metadata?.name ?? ''}`),
  ];
}

function selects({ matchLabels = {}, matchExpressions = [] }: V1LabelSelector, labels: Labels): boolean {
  const holds = matchExpressions.map(({ key, operator, values = [] }) => {
    const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
    const isMatch = value !== undefined && (operator.endsWith('In') ? values.includes(value) : true);
    return operator === 'In' || operator === 'Exists' ? isMatch : !isMatch;
  });
  return holds.every(Boolean) && Object.entries(matchLabels).every(([key, value]) => labels[key] === value);
}
