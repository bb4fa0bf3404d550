import { valueAt } from '../base/json.js';
import { quote } from '../base/text.js';
import { evaluate, findKind, type Context, type Controller, type Workload } from '../policy/index.js';
import { reported, type ReportedFinding, type WorkloadResult } from '../results/result.js';
import { expiringInAnnotations } from './expiry.js';

interface Account {
  result: WorkloadResult;
  /** Whether a rollout restart replaces its Pods. */
  restarts: boolean;
  /** Whether its own template was judged. If not, its Pods stand in for it. */
  hasTemplate: boolean;
  /** The Pods that lack a patch, by rule and container. */
  unpatched: Map<string, { finding: ReportedFinding; summary: string; pods: string[] }>;
}

/** Gathers a cluster's objects under the workloads that people know them by. Workloads come first, then Pods. */
export class Inventory {
  private readonly accounts = new Map<string, Account>();
  private readonly replicaSetOwners = new Map<string, Controller>();

  addWorkload(workload: Workload, context: Context): void {
    const key = keyOf(context.namespace, workload);
    if (workload.groupKind === 'ReplicaSet.apps' && workload.controller) {
      this.replicaSetOwners.set(key, workload.controller);
      return;
    }
    const account = this.accountOf(context.namespace, workload);
    const strategy = valueAt(workload.object, ['spec', 'updateStrategy', 'type']);
    const isPaused = valueAt(workload.object, ['spec', 'paused']) === true;
    // An operator would undo the annotation that a restart sets.
    account.restarts =
      findKind(workload.groupKind)?.restartedBy === 'rollout restart' &&
      strategy !== 'OnDelete' &&
      !isPaused &&
      !workload.controller;
    account.hasTemplate = workload.pod.containers.length > 0;
    account.result.findings.push(...unrepaired(workload, context));
  }

  addPod(pod: Workload, context: Context): void {
    const { namespace } = context;
    const owner = pod.controller
      ? (this.replicaSetOwners.get(keyOf(namespace, pod.controller)) ?? pod.controller)
      : pod;
    const account = this.accountOf(namespace, owner);
    if (!account.hasTemplate) account.result.findings.push(...unrepaired(pod, context));
    account.hasTemplate = true;

    for (const finding of evaluate(pod, context).findings) {
      if (!finding.patch) continue;
      const key = `${finding.rule}:${finding.container.name}`;
      const entry = account.unpatched.get(key) ?? {
        finding: reported(finding),
        summary: finding.patch.summary,
        pods: [],
      };
      entry.pods.push(pod.name);
      account.unpatched.set(key, entry);
    }
  }

  /** `precondition` says what must happen in a namespace before a new Pod gets its patch there. */
  results(precondition: (namespace: string) => string): WorkloadResult[] {
    return [...this.accounts.entries()]
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([, account]) => {
        const { result } = account;
        const unpatched = [...account.unpatched.values()].map(({ finding, summary, pods }) => ({
          ...finding,
          message: `container ${quote(finding.container)} runs without ${summary} in ${pods.length === 1 ? '1 Pod' : `${pods.length} Pods`}`,
          fix: precondition(result.namespace) + restartCommand(account, pods),
        }));
        return { ...result, findings: [...result.findings, ...unpatched] };
      });
  }

  private accountOf(namespace: string, owner: Controller): Account {
    const key = keyOf(namespace, owner);
    const result = { kind: owner.kind, namespace, name: owner.name, findings: [], notices: [] };
    const account = this.accounts.get(key) ?? { result, restarts: false, hasTemplate: false, unpatched: new Map() };
    this.accounts.set(key, account);
    return account;
  }
}

/** What `enforce` would refuse or warn of. What it would patch is reported from the Pods that lack it. */
function unrepaired(workload: Workload, context: Context): ReportedFinding[] {
  const findings = evaluate(workload, context).findings.filter(({ action }) => action !== 'patch');
  const expiring = context.policy.allowAnnotations ? expiringInAnnotations(workload, context.today) : [];
  return [...findings.map((finding) => reported(finding)), ...expiring];
}

function restartCommand({ result: { kind, namespace, name, findings }, restarts }: Account, pods: string[]): string {
  if (restarts) return `kubectl rollout restart ${kind.toLowerCase()}/${name} -n ${namespace}`;
  if (kind === 'Rollout') return `kubectl argo rollouts restart ${name} -n ${namespace}`;
  if (kind !== 'Pod') return `one at a time, kubectl delete pod -n ${namespace} ${pods.join(' ')}`;
  // Nothing brings such a Pod back, so it must not be deleted while its file would be refused.
  const first = findings.some(({ action }) => action === 'deny') ? 'mend what would be refused, then ' : '';
  return `${first}delete and recreate it from its own file: kubectl replace --force -n ${namespace} -f FILE`;
}

function keyOf(namespace: string, { groupKind, name }: Controller): string {
  return `${namespace} ${groupKind} ${name}`;
}
