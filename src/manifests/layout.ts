import { Document, isMap, isScalar, isSeq, visit, type Node } from 'yaml';
import { isObject } from '../base/json.js';
import { startOf } from './locate.js';

/** How a document is laid out, so that what is added looks like what is there. */
export interface Layout {
  lineBreak: string;
  /** One level of indentation. Only JSON can have a tab here. */
  step: string;
  indentsLists: boolean;
  isJson: boolean;
}

export function layoutOf(text: string, root: Node): Layout {
  const steps: Partial<Record<'map' | 'list', number>> = {};
  visit(root, {
    Pair(_, { key, value }) {
      if (!(isMap(value) || isSeq(value)) || value.flow) return undefined;
      steps[isMap(value) ? 'map' : 'list'] ??= columnOf(text, startOf(value)) - columnOf(text, startOf(key));
      return steps.map !== undefined && steps.list !== undefined ? visit.BREAK : undefined;
    },
  });
  const firstKey = isMap(root) ? root.items[0]?.key : undefined;
  const isJson =
    (isSeq(root) || isScalar(firstKey)) && /^(\[\s*)?\{\s*"/.test(text.slice(startOf(root), startOf(root) + 99));
  const firstBreak = text.indexOf('\n', startOf(root));
  return {
    lineBreak: text[firstBreak - 1] === '\r' ? '\r\n' : '\n',
    step: (isJson && indentationBefore(text, startOf(firstKey))) || ' '.repeat(Math.max(1, steps.map ?? 2)),
    indentsLists: steps.list !== 0,
    isJson,
  };
}

export function lineStart(text: string, offset: number): number {
  const start = offset === 0 ? 0 : text.lastIndexOf('\n', offset - 1) + 1;
  return text[start] === '\uFEFF' ? start + 1 : start;
}

export function columnOf(text: string, offset: number): number {
  return offset - lineStart(text, offset);
}

/** Undefined unless `offset` is the first thing on its line. */
export function indentationBefore(text: string, offset: number): string | undefined {
  const before = text.slice(lineStart(text, offset), offset);
  return /^[ \t]*$/.test(before) ? before : undefined;
}

/** A mapping as lines of block YAML, quoted wherever either version of YAML would read something else. */
export function blockLines(value: unknown, { step, indentsLists }: Layout): string[] {
  const document = new Document(value, { version: '1.1', compat: 'core', aliasDuplicateObjects: false });
  const options = { indent: step.length, indentSeq: indentsLists, lineWidth: 0, directives: false, blockQuote: false };
  return document
    .toString({ ...options, doubleQuotedAsJSON: true })
    .trimEnd()
    .split('\n');
}

/** A value on one line, for inside braces. Text is always quoted there, where a comma would end it. */
export function flowText(value: unknown, layout: Layout): string {
  if (layout.isJson || !isObject(value)) return JSON.stringify(value);
  const entries = Object.entries(value).map(([key, child]) => flowEntry(key, child, layout));
  return `{ ${entries.join(', ')} }`;
}

export function flowEntry(key: string, value: unknown, layout: Layout): string {
  return `${layout.isJson || !/^\w+$/.test(key) ? JSON.stringify(key) : key}: ${flowText(value, layout)}`;
}
