import { printable } from '../base/text.js';
import type { InputError } from '../manifests/input-error.js';
import type { ReportedFinding, Threshold, WorkloadResult } from '../results/result.js';

export const FORMATS = ['text', 'json', 'sarif', 'junit', 'github'] as const;
export type Format = (typeof FORMATS)[number];

/** The one model that every format renders. */
export interface Report {
  results: WorkloadResult[];
  /** Files, or parts of a cluster, that got no result. */
  errors: InputError[];
  failOn: Threshold;
  /** What the findings can be, where they are not the policy's. */
  rules?: readonly { id: string; summary: string }[];
}

/** Such as `Deployment shop/web`, or `Deployment shop/web (from overlays/prod)`. */
export function titleOf({
  kind,
  namespace,
  name,
  origin,
}: Pick<WorkloadResult, 'kind' | 'namespace' | 'name' | 'origin'>): string {
  return `${kind} ${namespace === '' ? '' : `${namespace}/`}${name}${origin ? ` (from ${origin})` : ''}`;
}

export function sentenceOf({ message, fix }: ReportedFinding): string {
  return `${message}; ${fix}`;
}

/** Whole, but with nothing in it that a terminal or an XML parser would act on. */
export function inert(text: string): string {
  return printable(text, Infinity);
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
