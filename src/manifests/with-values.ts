import type { JsonObject, Path } from '../base/json.js';

/** A copy with each value set at its path. Only what is on the way is copied, so what aliases share stays as it is. */
export function withValues(root: unknown, settings: readonly { path: Path; value: unknown }[]): unknown {
  const holder = { root };
  const copies = new Set<unknown>();
  for (const { path, value } of settings) {
    let [parent, key]: [JsonObject, string | number] = [holder, 'root'];
    for (const step of path) {
      const child = parent[key];
      if (!copies.has(child))
        copies.add((parent[key] = Array.isArray(child) ? child.slice() : { ...(child as object) }));
      [parent, key] = [parent[key] as JsonObject, step];
    }
    parent[key] = value;
  }
  return holder.root;
}
