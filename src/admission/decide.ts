import { ceilingOf, milder, type Mode } from '../policy/actions.js';
import type { Context } from '../policy/evaluate.js';
import { matchesAny } from '../policy/glob.js';
import { MalformedError, valueAt, type JsonObject } from '../policy/json.js';
import type { Policy } from '../policy/settings.js';
import { readSubject, type Subject } from '../policy/subject.js';
import { SKIPPED, type Decision, type Webhook } from './decision.js';
import { DOCTOR_LABEL, doctorAnswer } from './doctor.js';
import { mutate } from './mutate.js';
import type { AdmissionRequest } from './request.js';
import { restore } from './restore.js';
import { validate } from './validate.js';

/** One call from the API server. */
export interface Call {
  webhook: Webhook;
  mode: Mode;
  request: AdmissionRequest;
  /** The size of the request's body. */
  bytes: number;
}

/** A pure function of the call, the policy and the date. */
export function decide(call: Call, policy: Policy, today: string): Decision {
  const { object, dryRun } = call.request;
  const decision = decideOrSkip(call, policy, today);
  if (!dryRun || valueAt(object, ['metadata', 'labels', DOCTOR_LABEL]) === undefined) return decision;
  return { ...decision, warnings: [doctorAnswer(call.webhook, call.mode)] };
}

function decideOrSkip(call: Call, policy: Policy, today: string): Decision {
  const { object, operation, subResource, namespace, username } = call.request;
  if (!object || subResource !== '' || !['CREATE', 'UPDATE'].includes(operation)) return SKIPPED;
  const subject = readOrError(object);
  if (subject instanceof MalformedError) return { ...SKIPPED, warnings: [`nothing is checked: ${subject.message}`] };
  if (!subject || isMirrorPod(subject, username)) return SKIPPED;

  const isWarnOnly = matchesAny(policy.warnOnlyUsers, username);
  const mode = isWarnOnly ? (milder(ceilingOf(call.mode), 'warn') as Mode) : call.mode;
  const context = { policy, mode, namespace, today };
  if (operation === 'UPDATE') return decideUpdate(call, subject, context, isWarnOnly);
  if (call.webhook === 'validate') return validate(subject, context);
  // Patching a template would start a rollout, and show as drift in GitOps.
  return subject.kind === 'Pod' ? mutate(subject, context, call.bytes) : SKIPPED;
}

function decideUpdate({ webhook, request }: Call, subject: Subject, context: Context, isWarnOnly: boolean): Decision {
  const old = request.oldObject && readOrError(request.oldObject);
  // With nothing to compare, no finding can be shown to be new.
  if (!old || old instanceof MalformedError) return SKIPPED;
  if (subject.kind !== 'Pod') return webhook === 'validate' ? validate(subject, context, old) : SKIPPED;
  return webhook === 'mutate' && !subject.controller && !isWarnOnly ? restore(subject, old) : SKIPPED;
}

function readOrError(object: JsonObject): Subject | MalformedError | undefined {
  try {
    return readSubject(object);
  } catch (error) {
    if (error instanceof MalformedError) return error;
    throw error;
  }
}

/** The kubelet runs it from its own file whatever we say. Anyone can set the annotation, so the sender counts too. */
function isMirrorPod({ annotations }: Subject, username: string): boolean {
  return username.startsWith('system:node:') && 'kubernetes.io/config.mirror' in annotations;
}
