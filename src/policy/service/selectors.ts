import { getOrInsert } from '../../base/collections.js';
import { hasKeys, isObject, listAt, mapAt, textAt, type JsonObject } from '../../base/json.js';

interface Requirement {
  key: string;
  /** Absent where the label only has to be there. */
  values?: readonly unknown[];
  isNegated: boolean;
}

/** All of its requirements must hold, so an empty one selects every Pod. */
export type LabelSelector = readonly Requirement[];

export interface Selecting {
  selector: LabelSelector;
  /** How much work it is to judge a workload against it. */
  weight: number;
}

/** A template does not show these, because its controller adds them to each Pod. */
const ADDED_LABEL =
  /^((rollouts-)?pod-template-hash|controller-revision-hash|statefulset\.kubernetes\.io\/pod-name|apps\.kubernetes\.io\/pod-index)$/;
const OPERATORS = ['In', 'NotIn', 'Exists', 'DoesNotExist'];

/** For one workload. It keeps the time linear where thousands of objects select the same Pods. */
export const MAX_WEIGHT = 2000;

export function selectorOfLabels(labels: JsonObject): LabelSelector {
  return Object.entries(labels).map(([key, value]) => ({ key, values: [value], isNegated: false }));
}

/** A selector as it is written. Undefined if it is absent or malformed. */
export function readRequirements(value: unknown): LabelSelector | undefined {
  if (!isObject(value)) return undefined;
  const requirements = [...selectorOfLabels(mapAt(value, 'matchLabels'))];
  for (const expression of listAt(value, 'matchExpressions')) {
    const [key, operator = ''] = [textAt(expression, 'key'), textAt(expression, 'operator')];
    if (key === undefined || !OPERATORS.includes(operator)) return undefined;
    const values = operator.endsWith('In') ? listAt(expression, 'values') : undefined;
    requirements.push({ key, values, isNegated: operator.includes('Not') });
  }
  return requirements;
}

/** Undefined for one that selects nothing, or of which a template cannot tell what it selects. */
export function readSelector(value: unknown): LabelSelector | undefined {
  const requirements = readRequirements(value);
  if (!requirements) return undefined;
  const isMisread = requirements.length === 0 && Object.values(mapAt(value)).some((part) => part && hasKeys(part));
  return isMisread || requirements.some(({ key }) => ADDED_LABEL.test(key)) ? undefined : requirements;
}

export function selectorWeightOf(selector: LabelSelector): number {
  return selector.reduce((sum, { values }) => sum + (values?.length ?? 1), 1);
}

export function selects(selector: LabelSelector, labels: JsonObject): boolean {
  return selector.every(
    ({ key, values, isNegated }) =>
      (Object.hasOwn(labels, key) && (values?.includes(labels[key]) ?? true)) !== isNegated,
  );
}

/** Finds what selects a Pod without trying every selector: each is filed under the rarest label that it requires. */
export class SelectorIndex<Item extends Selecting> {
  private readonly byLabel = new Map<string, Item[]>();
  private readonly unfiled: Item[] = [];

  constructor(items: readonly Item[]) {
    const uses = new Map<string, number>();
    for (const { selector } of items) {
      for (const label of requiredLabels(selector).flat()) uses.set(label, (uses.get(label) ?? 0) + 1);
    }
    const usesOf = (labels: string[]): number => labels.reduce((sum, label) => sum + (uses.get(label) ?? 0), 0);
    for (const item of items) {
      const [rarest] = requiredLabels(item.selector)
        .map((labels) => ({ labels, uses: usesOf(labels) }))
        .sort((a, b) => a.uses - b.uses);
      if (!rarest) this.unfiled.push(item);
      for (const label of new Set(rarest?.labels)) getOrInsert(this.byLabel, label, () => []).push(item);
    }
  }

  /** Undefined where that would take more than MAX_WEIGHT. */
  selecting(labels: JsonObject): Item[] | undefined {
    const filed =
      this.byLabel.size > 0
        ? Object.entries(labels).map(([key, value]) => this.byLabel.get(labelText(key, value)))
        : [];
    const found: Item[] = [];
    let weight = 0;
    for (const candidates of [this.unfiled, ...filed]) {
      for (const item of candidates ?? []) {
        if ((weight += item.weight) > MAX_WEIGHT) return undefined;
        if (selects(item.selector, labels)) found.push(item);
      }
    }
    return found;
  }
}

/** For each requirement that names them, the labels of which a Pod must have one. */
function requiredLabels(selector: LabelSelector): string[][] {
  return selector.flatMap(({ key, values, isNegated }) =>
    values && !isNegated ? [values.map((value) => labelText(key, value))] : [],
  );
}

function labelText(key: string, value: unknown): string {
  return `${key}=${typeof value === 'string' ? value : ''}`;
}
