import { Agent, request } from 'node:https';
import { json } from 'node:stream/consumers';
import { KubeConfig } from '@kubernetes/client-node';

/** A client that keeps its connections, for the tests and benchmarks that send more than kubectl could. */
export async function connect() {
  const config = new KubeConfig();
  config.loadFromFile(process.env.KUBECONFIG!);
  const options: any = { headers: { 'content-type': 'application/json' } };
  await config.applyToHTTPSOptions(options);
  options.agent = new Agent({ ...options.agent.options, keepAlive: true });

  return async function post(path: string, body: unknown) {
    const response = await new Promise<any>((done, fail) => {
      const url = config.getCurrentCluster()!.server + path;
      request(url, { ...options, method: 'POST' }, done)
        .on('error', fail)
        .end(JSON.stringify(body));
    });
    const warnings: string[] = response.headersDistinct.warning ?? [];
    return { status: response.statusCode as number, body: (await json(response)) as any, warnings };
  };
}

export const dryRunPath = (namespace: string) => `/api/v1/namespaces/${namespace}/pods?dryRun=All`;
