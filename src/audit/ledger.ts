import { judge } from '../admission/judge.js';
import { reported, type Reported, type Verdict } from '../admission/verdict.js';
import type { Context } from '../policy/evaluate.js';
import { valueAt } from '../policy/json.js';
import type { Controller, Subject } from '../policy/subject.js';
import { quote } from '../policy/text.js';
import { expiringInAnnotations } from './expiry.js';

interface Account {
  verdict: Verdict;
  /** Whether a rollout restart replaces its Pods. */
  restarts: boolean;
  /** Whether its own template was judged. If not, its Pods stand in for it. */
  hasTemplate: boolean;
  /** The Pods that lack a patch, by rule and container. */
  unpatched: Map<string, { finding: Reported; summary: string; pods: string[] }>;
}

const RESTARTABLE = ['Deployment.apps', 'StatefulSet.apps', 'DaemonSet.apps'];

/** Gathers a cluster's objects under the workloads that people know them by. Workloads come first, then Pods. */
export class Ledger {
  private readonly accounts = new Map<string, Account>();
  private readonly replicaSetOwners = new Map<string, Controller>();

  addWorkload(subject: Subject, context: Context): void {
    const key = keyOf(context.namespace, subject);
    if (subject.groupKind === 'ReplicaSet.apps' && subject.controller) {
      this.replicaSetOwners.set(key, subject.controller);
      return;
    }
    const account = this.accountOf(context.namespace, subject);
    const strategy = valueAt(subject.object, ['spec', 'updateStrategy', 'type']);
    const isPaused = valueAt(subject.object, ['spec', 'paused']) === true;
    // An operator would undo the annotation that a restart sets.
    account.restarts =
      RESTARTABLE.includes(subject.groupKind) && strategy !== 'OnDelete' && !isPaused && !subject.controller;
    account.hasTemplate = subject.pod.containers.length > 0;
    account.verdict.findings.push(...unrepaired(subject, context));
  }

  addPod(pod: Subject, context: Context): void {
    const { namespace } = context;
    const owner = pod.controller
      ? (this.replicaSetOwners.get(keyOf(namespace, pod.controller)) ?? pod.controller)
      : pod;
    const account = this.accountOf(namespace, owner);
    if (!account.hasTemplate) account.verdict.findings.push(...unrepaired(pod, context));
    account.hasTemplate = true;

    for (const finding of judge(pod, context).findings) {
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
  verdicts(precondition: (namespace: string) => string): Verdict[] {
    return [...this.accounts.entries()]
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([, account]) => {
        const { verdict } = account;
        const unpatched = [...account.unpatched.values()].map(({ finding, summary, pods }) => ({
          ...finding,
          message: `container ${quote(finding.container)} runs without ${summary} in ${pods.length === 1 ? '1 Pod' : `${pods.length} Pods`}`,
          fix: precondition(verdict.namespace) + restartCommand(account, pods),
        }));
        return { ...verdict, findings: [...verdict.findings, ...unpatched] };
      });
  }

  private accountOf(namespace: string, owner: Controller): Account {
    const key = keyOf(namespace, owner);
    const verdict = { kind: owner.kind, namespace, name: owner.name, findings: [], notices: [] };
    const account = this.accounts.get(key) ?? { verdict, restarts: false, hasTemplate: false, unpatched: new Map() };
    this.accounts.set(key, account);
    return account;
  }
}

/** What `enforce` would refuse or warn of. What it would patch is reported from the Pods that lack it. */
function unrepaired(subject: Subject, context: Context): Reported[] {
  const findings = judge(subject, context).findings.filter(({ action }) => action !== 'patch');
  const expiring = context.policy.allowAnnotations ? expiringInAnnotations(subject, context.today) : [];
  return [...findings.map((finding) => reported(finding)), ...expiring];
}

function restartCommand({ verdict: { kind, namespace, name, findings }, restarts }: Account, pods: string[]): string {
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
