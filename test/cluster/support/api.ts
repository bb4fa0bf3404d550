import { execFileSync } from 'node:child_process';
import { Agent, request } from 'node:https';
import { text } from 'node:stream/consumers';

// For what is sent in bulk or polled. Each run of kubectl takes CPU that the cluster needs.

const {
  clusters: [{ cluster }],
  users: [{ user }],
} = JSON.parse(
  execFileSync('kubectl', 'config view --raw --minify --flatten -o json'.split(' '), { encoding: 'utf8' }),
);

const [ca, cert, key] = [
  cluster['certificate-authority-data'],
  user['client-certificate-data'],
  user['client-key-data'],
].map((data) => data && atob(data));
const agent = new Agent({ ca, cert, key, keepAlive: true });
const credentials = user.token && { authorization: `Bearer ${user.token}` };

async function send(method: string, path: string, body?: unknown) {
  const headers = { 'content-type': `application/${method === 'PATCH' ? 'merge-patch+json' : 'json'}`, ...credentials };
  const response = await new Promise<any>((done, fail) => {
    request(cluster.server + path, { method, agent, headers }, done)
      .on('error', fail)
      .end(JSON.stringify(body));
  });
  const warnings: string[] = response.headersDistinct.warning ?? [];
  return { status: response.statusCode as number, text: await text(response), warnings };
}

export async function post(path: string, body: unknown) {
  const { status, text, warnings } = await send('POST', path, body);
  return { status, body: JSON.parse(text), warnings };
}

/** The answer to a request that has to succeed. */
export async function call(method: string, path: string, body?: unknown): Promise<string> {
  const { status, text } = await send(method, path, body);
  if (status >= 300) throw new Error(`${method} ${path}: ${status} ${text}`);
  return text;
}

export const read = async (path: string) => JSON.parse(await call('GET', path));

export const dryRunPath = (namespace: string) => `/api/v1/namespaces/${namespace}/pods?dryRun=All`;
