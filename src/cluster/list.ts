import { valueAt, type JsonObject } from '../base/json.js';
import { hasStatus, type KubeApi } from './api.js';

const PAGE_SIZE = 500;
const MAX_RESTARTS = 3;

interface Page {
  apiVersion: string;
  kind: string;
  metadata: { continue?: string };
  items: JsonObject[];
}

/** Every object of a collection, once, with only one page in memory. */
export async function* listAll(api: KubeApi, path: string, pageSize = PAGE_SIZE): AsyncGenerator<JsonObject> {
  const seen = new Set<unknown>();
  let token = '';
  for (let restarts = 0; ;) {
    let page: Page;
    try {
      page = await api.get<Page>(`${path}?limit=${pageSize}${token && `&continue=${encodeURIComponent(token)}`}`);
    } catch (error) {
      if (!hasStatus(error, 410)) throw error;
      // The token has outlived etcd's history. The answer usually holds one that goes on from the same key.
      const offered = valueAt(error.answer.body, ['metadata', 'continue']);
      token = typeof offered === 'string' && offered !== token ? offered : '';
      if (token === '' && ++restarts > MAX_RESTARTS) throw error;
      continue;
    }
    const type = { apiVersion: page.apiVersion, kind: page.kind.replace(/List$/, '') };
    for (const item of page.items) {
      const uid = valueAt(item, ['metadata', 'uid']);
      if (!seen.has(uid)) yield { ...type, ...item };
      seen.add(uid);
    }
    token = page.metadata.continue ?? '';
    if (token === '') return;
  }
}
