import type { JsonObject } from '../base/json.js';
import { quote } from '../base/text.js';

export type Selector = (labels: JsonObject) => boolean;

export class SelectorError extends Error {}

const KEY = String.raw`([\w][\w./-]*)`;
const VALUE = String.raw`[\w.-]*`;
const EXISTS = new RegExp(String.raw`^(!?)\s*${KEY}$`);
const EQUALS = new RegExp(String.raw`^${KEY}\s*(==?|!=)\s*(${VALUE})$`);
const IS_IN = new RegExp(String.raw`^${KEY}\s+(in|notin)\s*\(([\w\s.,-]*)\)$`);

/** kubectl's `-l`. It is matched here and not by the API server, so that a template's labels can count too. */
export function parseSelector(text: string): Selector {
  const requirements =
    text.trim() === '' ? [] : text.split(/,(?![^(]*\))/).map((part) => parseRequirement(part.trim()));
  return (labels) => requirements.every((holds) => holds(labels));
}

function parseRequirement(text: string): Selector {
  const [, not, name] = EXISTS.exec(text) ?? [];
  if (name) return (labels) => Object.hasOwn(labels, name) !== (not === '!');
  const [, key, operator = '', list = ''] = EQUALS.exec(text) ?? IS_IN.exec(text) ?? [];
  if (!key)
    throw new SelectorError(`${quote(text)} is no label selector, such as team=shop, tier!=db or "env in (a,b)"`);
  const values: unknown[] = list.split(',').map((value) => value.trim());
  return (labels) => values.includes(labels[key]) !== ['!=', 'notin'].includes(operator);
}
