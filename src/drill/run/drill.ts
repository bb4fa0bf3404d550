import { randomBytes } from 'node:crypto';
import type { KubeApi } from '../../cluster/api.js';
import { ClusterError, hasStatus } from '../../cluster/errors.js';
import { withHelper } from '../copy/helper.js';
import { jobNameFor, jobOf } from '../copy/job.js';
import type { Template } from '../copy/template.js';
import { DrillError } from '../error.js';
import { subjectsFor } from '../readings/conclude.js';
import { refusalOf } from '../readings/failure.js';
import type { Recording } from '../readings/recording.js';
import { cutNetwork } from './dependency.js';
import { LiveCopy, type Progress } from './live-copy.js';
import type { Prepared } from './prepare.js';
import { awaitStart } from './start.js';
import { stopCopy } from './stop.js';

export interface Listener {
  progress: Progress;
  warn(message: string): void;
  /** Aborting it ends the drill, once the copy is removed. */
  signal: AbortSignal;
}

/** Admission has turned the copy away. */
class Refusal extends DrillError {
  constructor(readonly reason: string) {
    super(`the cluster refuses the copy: ${reason}`);
  }
}

/** Runs the copy through the plan's experiments, and removes it whatever happens. */
export async function drill(api: KubeApi, prepared: Prepared, listener: Listener): Promise<Recording> {
  const { plan, obstacles } = prepared;
  const { template } = plan.copy;
  const attempt = (one: Template, cutProblem?: string): Promise<Recording> =>
    runCopy(api, { ...prepared, obstacles: { ...obstacles, cut: cutProblem } }, one, listener);
  if (obstacles.cut || subjectsFor('dependency', plan).length === 0) return attempt(template, obstacles.cut);
  try {
    return await attempt(withHelper(template, plan.options.helperImage));
  } catch (error) {
    // Pod Security, a quota or a policy engine may object to the helper alone. Only asking again shows it.
    if (!(error instanceof Refusal)) throw error;
    return attempt(
      template,
      `the cluster refuses the helper that makes the cut, which needs NET_ADMIN: ${error.reason}`,
    );
  }
}

async function runCopy(api: KubeApi, prepared: Prepared, template: Template, listener: Listener): Promise<Recording> {
  const { plan, rank, obstacles } = prepared;
  const { progress, signal } = listener;
  signal.throwIfAborted();
  const name = jobNameFor(plan.workload, randomBytes(3).toString('hex'));
  const copy = new LiveCopy(api, plan.context.namespace, name, signal);
  const { recording } = copy;
  recording.cutProblem = obstacles.cut;
  if (plan.request && obstacles.request) recording.request = { unsent: obstacles.request };
  try {
    progress('copy', `creating the Job ${name}`);
    await copy.create(jobOf(name, template, rank.priorityClassName)).catch((error: unknown) => {
      throw hasStatus(error, 400, 403, 422) ? new Refusal(error.message) : error;
    });
    await copy.until(() => copy.pod !== undefined || refusalOf(recording) !== undefined, plan.timeoutSeconds);
    if (!copy.pod) throw new Refusal(refusalOf(recording) ?? `its Job made no Pod in ${plan.timeoutSeconds} s`);

    await awaitStart(copy, plan, progress);
    if (obstacles.cut === undefined) await cutNetwork(copy, plan, progress);
    if (plan.options.only.includes('stop')) await stopCopy(copy, plan, progress);
    return recording;
  } catch (error) {
    if (!(error instanceof DrillError) || error.container === undefined) throw error;
    throw new DrillError(error.message, error.container, await copy.lastLogLines(error.container));
  } finally {
    progress('copy', 'removing the copy');
    await copy.remove().catch((error: unknown) => {
      if (!(error instanceof ClusterError)) throw error;
      listener.warn(`the Job ${name} may be left, until the cluster removes it by itself: ${error.message}`);
    });
  }
}
