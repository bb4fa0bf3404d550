import type { Logger } from 'pino';
import type { Call } from '../admission/admit.js';
import type { Decision } from '../admission/decision.js';
import { printable } from '../base/text.js';

// Env values, commands and annotation values can be secrets. So a line holds names and ids, and never a finding's words.

const MAX_LOGGED_FINDINGS = 10;

export function logDecision(log: Logger, { webhook, mode, request }: Call, decision: Decision): void {
  const { outcome, workload, findings } = decision;
  const level = outcome === 'refused' ? 'info' : 'debug';
  if (!log.isLevelEnabled(level)) return;
  const shown = findings.filter(({ action }) => outcome !== 'refused' || action === 'deny');
  const details = {
    uid: printable(request.uid),
    webhook,
    mode,
    operation: printable(request.operation),
    dryRun: request.dryRun,
    user: printable(request.username),
    namespace: printable(request.namespace),
    workload: workload && `${workload.kind}/${printable(workload.name, 253)}`,
    findings: shown
      .slice(0, MAX_LOGGED_FINDINGS)
      .map(({ rule, container, action }) => ({ rule, container: printable(container.name), action })),
  };
  log[level](details, outcome);
}

/** The type and the frames only: a library's message can quote the object that it failed on. */
export function logInternalError(log: Logger, error: Error): void {
  const frames = error.stack?.split(error.message).at(-1)?.trim();
  log.error({ type: error.name, frames }, 'internal error');
}
