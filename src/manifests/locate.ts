import { isMap, isNode, isScalar, isSeq, type Node, type Pair, type YAMLMap } from 'yaml';
import { isObject, valueAt, type Path } from '../base/json.js';
import type { YamlDocument } from './documents.js';
import { isMergeKey } from './values.js';

/** As far along a path as the text itself goes, without following an alias. */
export interface Place {
  /** The last mapping on the way. */
  map: YAMLMap;
  /** Its entry for `path[depth]`, unless it has none of its own. */
  pair: Pair | undefined;
  /** How many steps of the path lead to `map`. */
  depth: number;
  /** Whether `map` is, or is inside, something that an alias points at. */
  isShared: boolean;
  /** Where to point a reader. */
  offset: number;
}

export function locate(document: YamlDocument, path: Path): Place | undefined {
  let place: Place | undefined;
  let node: unknown = document.root;
  let isShared = false;
  for (const [depth, step] of path.entries()) {
    isShared ||= document.shared.has(node as Node);
    if (isMap(node)) {
      const pair = node.items.findLast(({ key }) => isScalar(key) && key.value === step);
      place = { map: node, pair, depth, isShared, offset: startOf(pair?.key ?? node) };
      node = pair?.value;
    } else if (isSeq(node) && place) {
      node = node.items[Number(step)];
      place.offset = startOf(node);
    } else break;
  }
  return place;
}

export function lineOf(document: YamlDocument, path: Path): number {
  return document.lineAt(locate(document, path)?.offset ?? startOf(document.root));
}

/** Whether setting `path` in the text changes that one value and nothing else. */
export function isEditable(document: YamlDocument, path: Path): boolean {
  const place = locate(document, path);
  if (!place || place.isShared || isOverriddenByMerge(document, path)) return false;
  const { pair, depth } = place;
  if (pair && document.shared.has(pair.value as Node)) return false;
  // What is there can be replaced, unless it is a mapping or a list that lives somewhere else.
  const existing = valueAt(document.value, path.slice(0, depth + 1));
  return !isObject(existing) && !Array.isArray(existing);
}

/** kubectl lets a merge win over the keys before it, so what they say may not count. */
function isOverriddenByMerge(document: YamlDocument, path: Path): boolean {
  return path.some((_, index) => {
    const { map, pair } = locate(document, path.slice(0, index + 1)) ?? {};
    return pair !== undefined && map?.items.slice(map.items.indexOf(pair)).some(isMergeKey);
  });
}

export function startOf(node: unknown): number {
  return (isNode(node) ? node.range?.[0] : undefined) ?? 0;
}
