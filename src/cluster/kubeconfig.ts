import { existsSync, readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
// The package's index pulls in every generated API class, which costs 50 MiB. The build drops them from this import.
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { parse } from 'yaml';
import { ClusterError, KubeApi } from './api.js';

export interface Connection {
  api: KubeApi;
  context: string;
  /** The context's own namespace. */
  namespace: string;
}

/** With the Pod's service account. The client reads its token again as the kubelet renews it. */
export function connectInCluster(): KubeApi {
  const config = new KubeConfig();
  config.loadFromCluster();
  return new KubeApi(config);
}

/** As kubectl does it: files that don't exist are passed over, and the first to name something wins. */
export function connectWithFiles(files: readonly string[], wantedContext?: string): Connection {
  const configs = files.filter((file) => existsSync(file)).map(loadFile);
  if (configs.length === 0) throw new ClusterError(`no kubeconfig at ${files.join(' or ')}`);
  const context = wantedContext ?? configs.map(({ currentContext }) => currentContext).find(Boolean);
  if (!context) throw new ClusterError('the kubeconfig has no current context; name one with --context');

  const config = new KubeConfig();
  config.loadFromOptions({
    clusters: configs.flatMap(({ clusters }) => clusters),
    users: configs.flatMap(({ users }) => users),
    contexts: configs.flatMap(({ contexts }) => contexts),
    currentContext: context,
  });
  const found = config.getContextObject(context);
  if (!found) throw new ClusterError(`the kubeconfig has no context "${context}"`);
  return { api: new KubeApi(config), context, namespace: found.namespace ?? 'default' };
}

interface KubeconfigFile {
  users?: { user?: Partial<Record<string, string>> }[] | null;
}

function loadFile(file: string): KubeConfig {
  const config = new KubeConfig();
  try {
    const content = (parse(readFileSync(file, 'utf8'), { logLevel: 'error' }) ?? {}) as KubeconfigFile;
    // kubectl calls it `tokenFile`, and the client looks for `token-file`.
    for (const { user } of content.users ?? []) {
      if (user?.tokenFile) user['token-file'] = resolve(dirname(file), user.tokenFile);
    }
    // kubectl minds a broken entry only when it is the one in use.
    config.loadFromString(JSON.stringify(content), { onInvalidEntry: 'filter' });
    config.makePathsAbsolute(dirname(file));
  } catch (error) {
    // The lines after the first quote the file, which holds credentials.
    throw new ClusterError(`cannot read the kubeconfig ${file}: ${(error as Error).message.replace(/\n.*/s, '')}`);
  }
  return config;
}
