import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { ClusterError } from '../cluster/api.js';
import { connectWithFiles, type Connection } from '../cluster/kubeconfig.js';
import { UsageError } from './usage-error.js';

export interface ClusterFlags {
  kubeconfig?: string;
  context?: string;
  namespace?: string;
}

/** Finds the cluster and the namespace as kubectl does. What the cluster refuses becomes a plain message. */
export async function withCluster(
  flags: ClusterFlags,
  use: (connection: Connection) => Promise<number>,
): Promise<number> {
  const listed = (process.env.KUBECONFIG ?? '').split(delimiter).filter(Boolean);
  const files = flags.kubeconfig
    ? [flags.kubeconfig]
    : listed.length > 0
      ? listed
      : [join(homedir(), '.kube', 'config')];
  try {
    const connection = connectWithFiles(files, flags.context);
    return await use({ ...connection, namespace: flags.namespace ?? connection.namespace });
  } catch (error) {
    throw error instanceof ClusterError ? new UsageError(error.message) : error;
  }
}
