import { matchesAny } from '../../base/glob.js';
import { hasKeys } from '../../base/json.js';
import { asWritten, readClaims, readRecord } from '../patch/record.js';
import { withdrawBroken } from '../patch/withdraw.js';
import { copyOf, mainContainerOf, type Container, type Pod } from '../pod/pod.js';
import { faultOf, whyInvalid } from '../pod/validity.js';
import { RULES } from '../rules/index.js';
import { ceilingOf } from '../settings/actions.js';
import { isExempt } from '../settings/annotations.js';
import { coversRule, exemptionsFor } from '../settings/exemptions.js';
import { isOwnImage, layersFor, settingsOf } from '../settings/policy.js';
import { applyRule, type RulesResult, type RulesRun, type RunLimits } from './apply-rule.js';
import { lapseNotices, specNotices, startupBudgetNotices } from './notices.js';
import type { Context } from '../settings/context.js';

/** Each rule on each container. A rule sees the patches of those before it. */
export function runRules(original: Pod, context: Context, limits: RunLimits): RulesResult {
  const run = startRun(original, context, limits);
  for (const rule of RULES) applyRule(rule, run);
  run.result.notices.push(...lapseNotices(run.result, context));
  return run.result;
}

function startRun(original: Pod, { policy, mode, namespace, today }: Context, limits: RunLimits): RulesRun {
  const pod = copyOf(original);
  const claims = limits.ignoresRecord ? [] : readClaims(pod);
  const withdrawn = limits.mayPatch && mode !== 'warn' ? withdrawBroken(pod, claims) : [];
  const recorded = readRecord(pod, claims);
  const written = claims.length > 0 ? asWritten(pod) : original;
  // As written, because a sleep of ours that another webhook has made invalid is ours to mend.
  const faults = written.containers.map((container) => faultOf(container, written));
  const invalid = whyInvalid(pod, faults);

  const injected = pod.containers.map(({ name }) => matchesAny(policy.injectedContainers, name));
  const ownContainers = pod.containers.filter(({ index }) => !injected[index]);
  const writtenAs = (container: Container): Container => written.containers[container.index] ?? container;
  const { annotated } = limits;
  const notices = [
    ...specNotices(pod, ownContainers),
    ...startupBudgetNotices(ownContainers.map(writtenAs), annotated),
  ];
  if (invalid) notices.unshift({ message: `nothing is patched, because ${invalid}` });

  const layers = [...layersFor(policy, namespace, pod.labels), annotated.rules].filter(hasKeys);
  const exemptions = pod.containers.map((container) => exemptionsFor(policy, { container, pod, namespace }, today));
  return {
    pod,
    ownContainers,
    mainContainer: mainContainerOf(pod, ownContainers),
    originalGraceSeconds: written.gracePeriodSeconds,
    faults,
    recorded,
    withdrawn,
    annotated: annotated.rules,
    allowsAnnotations: policy.allowAnnotations,
    asWritten: writtenAs,
    isInjected: ({ index }) => injected[index] === true,
    isProxy: ({ image }) => matchesAny(policy.proxyImages, image),
    isExempt: (rule, { name, index }) =>
      isExempt(annotated, rule, name) || (exemptions[index] ?? []).some((one) => coversRule(one, rule)),
    settingsOf: (rule) => settingsOf(rule, layers),
    limits,
    isValid: invalid === undefined,
    deniable: pod.containers.map(({ image }) => mode !== 'patch' && isOwnImage(policy, image)),
    ceiling: ceilingOf(mode),
    result: { findings: [], changes: [], blockedPaths: [], recorded, withdrawn, notices, patched: pod },
  };
}
