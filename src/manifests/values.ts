import { isAlias, isMap, isScalar, isSeq, type Alias, type Node, type Pair, type YAMLMap } from 'yaml';
import { isObject, type JsonObject } from '../base/json.js';
import { scalarValue } from './scalars.js';

/** For one document. A real one has a few thousand; an alias bomb has billions. */
const MAX_ALIASED_VALUES = 100_000;

/** Charts write `livenessProbe: {}` for "none". */
const EMPTY_MEANS_ABSENT = ['livenessProbe', 'readinessProbe', 'startupProbe', 'preStop'];

export class ValueError extends Error {
  constructor(
    message: string,
    readonly offset: number,
  ) {
    super(message);
  }
}

export function isMergeKey({ key }: Pair): boolean {
  return isScalar(key) && key.value === '<<' && key.type === 'PLAIN';
}

/** Turns one document's nodes into the JSON that kubectl would send. The library's own conversion differs from it. */
export class ValueReader {
  /** The nodes that an alias points at. An edit inside one would also show somewhere else. */
  readonly shared = new Set<Node>();
  private readonly anchors = new Map<string, { node: Node; value: unknown; size: number }>();
  private valueCount = 0;
  private aliasedCount = 0;

  read(node: unknown): unknown {
    if (isAlias(node)) return this.readAlias(node);
    if (!isScalar(node) && !isSeq(node) && !isMap(node)) return null;
    const countBefore = this.valueCount++;
    const value = isScalar(node)
      ? scalarValue(node)
      : isMap(node)
        ? this.readMap(node)
        : node.items.map((item) => this.read(item));
    if (node.anchor) this.anchors.set(node.anchor, { node, value, size: this.valueCount - countBefore });
    return value;
  }

  private readAlias(alias: Alias): unknown {
    const anchor = this.anchors.get(alias.source);
    if (!anchor) throw failure(`the alias *${alias.source} has no anchor before it`, alias);
    this.shared.add(anchor.node);
    this.valueCount += anchor.size;
    this.aliasedCount += anchor.size;
    if (this.aliasedCount > MAX_ALIASED_VALUES) {
      throw failure(`aliases expand to more than the limit of ${MAX_ALIASED_VALUES} values`, alias);
    }
    return anchor.value;
  }

  /** In the order written: a repeated key wins, and so does a merge that comes after a key. */
  private readMap(map: YAMLMap): JsonObject {
    const entries: [string, unknown][] = [];
    for (const pair of map.items) {
      const key = this.read(pair.key);
      const value = this.read(pair.value);
      if (typeof key === 'object' && key !== null) throw failure('a key must be plain text', map);
      if (isMergeKey(pair)) mergedEntries(value, pair).forEach((entry) => entries.push(entry));
      else entries.push([String(key), isEmptyPlaceholder(String(key), value) ? null : value]);
    }
    return Object.fromEntries(entries);
  }
}

function mergedEntries(value: unknown, pair: Pair): [string, unknown][] {
  const sources: unknown[] = Array.isArray(value) ? value : [value];
  if (!sources.every(isObject)) throw failure('<< must merge a mapping, or a list of them', pair.key as Node);
  return sources.toReversed().flatMap((source) => Object.entries(source));
}

function isEmptyPlaceholder(key: string, value: unknown): boolean {
  return EMPTY_MEANS_ABSENT.includes(key) && isObject(value) && Object.keys(value).length === 0;
}

function failure(message: string, node: Node): ValueError {
  return new ValueError(message, node.range?.[0] ?? 0);
}
