import { isCollection, isNode, isPair, type Pair, type YAMLMap } from 'yaml';
import { blockLines, columnOf, flowEntry, flowText, indentationBefore, lineStart, type Layout } from './layout.js';
import { startOf, type Place } from './locate.js';

/** Text to put in place of a range of a file. */
export interface Splice {
  start: number;
  end: number;
  text: string;
  /** Of two that start at one offset, the deeper goes first: it continues the lines before it. */
  depth: number;
}

interface Target {
  text: string;
  layout: Layout;
  place: Place;
}

/** The least change to the text that gives `key` this value in the mapping at `place`. */
export function splicesFor(target: Target, key: string, value: unknown): Splice[] {
  const { map, pair, depth } = target.place;
  const ranges = pair ? replaceValue(target, pair, value) : [(map.flow ? addInFlow : addInBlock)(target, key, value)];
  return ranges.map((range) => ({ ...range, depth }));
}

export function applySplices(text: string, splices: readonly Splice[]): string {
  const parts: string[] = [];
  let position = 0;
  for (const splice of splices.toSorted((a, b) => a.start - b.start || b.depth - a.depth)) {
    parts.push(text.slice(position, splice.start), splice.text);
    position = splice.end;
  }
  return parts.join('') + text.slice(position);
}

type Range = Omit<Splice, 'depth'>;

/** What is there is a number, an alias of one, nothing, `null` or `{}`. A comment after it stays. */
function replaceValue({ text, layout, place }: Target, pair: Pair, value: unknown): Range[] {
  const afterColon = text.indexOf(':', endOf(pair.key)) + 1;
  const isEmpty = startOf(pair.value) === endOf(pair.value);
  const [start, end] = isEmpty ? [afterColon, afterColon] : [startOf(pair.value), endOf(pair.value)];
  if (place.map.flow || typeof value !== 'object') {
    return [{ start, end, text: `${isEmpty ? ' ' : ''}${flowText(value, layout)}` }];
  }
  const indentation = ' '.repeat(columnOf(text, startOf(pair.key))) + layout.step;
  const gapStart = /^[ \t]*$/.test(text.slice(afterColon, start)) ? afterColon : start;
  return [
    { start: gapStart, end, text: '' },
    linesAfter(text, end, indented(blockLines(value, layout), indentation), layout),
  ];
}

function addInBlock({ text, layout, place: { map } }: Target, key: string, value: unknown): Range {
  const lines = indented(blockLines({ [key]: value }, layout), ' '.repeat(columnOf(text, firstKeyStart(text, map))));
  return linesAfter(text, contentEnd(text, map), lines, layout);
}

function addInFlow({ text, layout, place: { map } }: Target, key: string, value: unknown): Range {
  const last = map.items.at(-1);
  const entry = flowEntry(key, value, layout);
  if (!last) return insertion(startOf(map) + 1, layout.isJson ? entry : ` ${entry} `);
  const indentation = indentationBefore(text, startOf(last.key));
  if (indentation === undefined) return insertion(contentEnd(text, last), `, ${entry}`);
  // Before the last entry, so that no line that is there needs a comma.
  const pretty = layout.isJson ? `${JSON.stringify(key)}: ${JSON.stringify(value, null, layout.step)}` : entry;
  const lines = indented(`${pretty},`.split('\n'), indentation);
  return insertion(lineStart(text, startOf(last.key)), lines.join(layout.lineBreak) + layout.lineBreak);
}

/** New lines after the one that holds `offset`. They start with the break, so a file's last line may lack one. */
function linesAfter(text: string, offset: number, lines: string[], { lineBreak }: Layout): Range {
  const nextBreak = text.indexOf('\n', offset);
  const lineEnd = nextBreak < 0 ? text.length : nextBreak - (text[nextBreak - 1] === '\r' ? 1 : 0);
  return insertion(lineEnd, lines.map((line) => lineBreak + line).join(''));
}

/** The end of the last thing written in a node. Comments and blank lines after it belong to what follows. */
function contentEnd(text: string, node: unknown): number {
  if (isPair(node)) {
    const isEmpty = startOf(node.value) === endOf(node.value);
    return isEmpty ? text.indexOf(':', endOf(node.key)) + 1 : contentEnd(text, node.value);
  }
  if (isCollection(node) && !node.flow) return contentEnd(text, node.items.at(-1));
  // A block scalar's range takes in its last line break.
  return endOf(node) - (text[endOf(node) - 1] === '\n' ? 1 : 0);
}

/** With the anchor or tag that a first key can have in front of it. */
function firstKeyStart(text: string, map: YAMLMap): number {
  const keyStart = startOf(map.items[0]?.key);
  const start = lineStart(text, keyStart);
  return start + (/^[ -]*/.exec(text.slice(start, keyStart))?.[0].length ?? 0);
}

function endOf(node: unknown): number {
  return (isNode(node) ? node.range?.[1] : undefined) ?? 0;
}

function indented(lines: string[], indentation: string): string[] {
  return lines.map((line) => indentation + line);
}

function insertion(offset: number, text: string): Range {
  return { start: offset, end: offset, text };
}
