import type { Reported, Threshold, Verdict } from '../admission/verdict.js';
import type { InputError } from '../manifests/input-error.js';
import { printable } from '../policy/text.js';

export const FORMATS = ['text', 'json', 'sarif', 'junit', 'github'] as const;
export type Format = (typeof FORMATS)[number];

/** The one model that every format renders. */
export interface Report {
  verdicts: Verdict[];
  /** Files, or parts of a cluster, that got no verdict. */
  errors: InputError[];
  failOn: Threshold;
}

/** Such as `Deployment shop/web`. */
export function titleOf({ kind, namespace, name }: Pick<Verdict, 'kind' | 'namespace' | 'name'>): string {
  return `${kind} ${namespace === '' ? '' : `${namespace}/`}${name}`;
}

export function sentenceOf({ message, fix }: Reported): string {
  return `${message}; ${fix}`;
}

/** Whole, but with nothing in it that a terminal or an XML parser would act on. */
export function inert(text: string): string {
  return printable(text, Infinity);
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
