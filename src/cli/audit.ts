import { audit } from '../audit/audit.js';
import { readSetup } from '../audit/installed-policy.js';
import { dayOf } from '../base/dates.js';
import { InputError } from '../manifests/input-error.js';
import { RENDERERS } from '../report/render.js';
import type { Format } from '../report/report.js';
import type { Threshold } from '../results/result.js';
import { withCluster, type ClusterFlags } from './connect.js';
import { colorsOf, EXIT, exitCodeFor, print, tell } from './output.js';
import { loadPolicy } from './policy-file.js';

export interface AuditFlags extends ClusterFlags {
  allNamespaces?: boolean;
  policy?: string;
  format: Format;
  failOn: Threshold;
}

export function runAudit(flags: AuditFlags): Promise<number> {
  return withCluster(flags, async ({ api, context, namespace }) => {
    const given = flags.policy && { policy: await loadPolicy(flags.policy), origin: `the policy in ${flags.policy}` };
    const setup = { ...(await readSetup(api)), ...given };
    const scope = flags.allNamespaces ? undefined : namespace;
    tell(`auditing ${scope ? `the namespace ${scope}` : 'all namespaces'} of ${context} with ${setup.origin}`);

    const options = { setup, namespace: scope, today: dayOf(new Date()), onProgress };
    const { results, skipped, gaps } = await audit(api, options).finally(() => showProgress(''));
    if (skipped.length > 0) tell(`left out, as the webhook leaves them out: ${skipped.join(', ')}`);
    gaps.forEach(tell);
    const errors = gaps.map((gap) => new InputError(gap, context));
    print(RENDERERS[flags.format]({ results, errors, failOn: flags.failOn }, colorsOf(process.stdout)));
    return gaps.length > 0 ? EXIT.trouble : exitCodeFor(results, flags.failOn);
  });
}

function onProgress(resource: string, count: number): void {
  showProgress(`reading ${resource}: ${count}`);
}

function showProgress(text: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${text}`);
}
