import type { Agent, RequestOptions } from 'node:https';
import { KubeConfig } from '@kubernetes/client-node';
import type { CredentialPlugin } from './credential-plugin.js';

/** The client's KubeConfig, with what kubectl has and it lacks: kept connections, full impersonation and plugins. */
export class Credentials extends KubeConfig {
  private pool: { agent: Agent; cert: string } | undefined;

  constructor(
    private readonly impersonation: Record<string, string[]> = {},
    private readonly plugin?: CredentialPlugin,
  ) {
    super();
    if (plugin) this.addAuthenticator(plugin);
  }

  override async applyToHTTPSOptions(options: RequestOptions): Promise<void> {
    await super.applyToHTTPSOptions(options);
    options.headers = { ...(options.headers as object), ...this.impersonation, 'user-agent': 'probeguard' };
    // The client makes a new agent for each request. Only a renewed client certificate needs one.
    const cert = String(options.cert);
    if (this.pool?.cert !== cert) {
      const agent = Object.assign(options.agent as Agent, { keepAlive: true });
      // Go trusts an intermediate CA without its root.
      agent.options.allowPartialTrustChain = true;
      this.pool = { agent, cert };
    }
    options.agent = this.pool.agent;
  }

  /** After a 401. True if the next request will have a new token. */
  forgetToken(): boolean {
    this.plugin?.forget();
    return this.plugin !== undefined;
  }
}
