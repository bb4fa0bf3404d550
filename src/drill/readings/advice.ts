import { DAY_MS, dayOf } from '../../base/dates.js';
import type { JsonObject } from '../../base/json.js';
import {
  asWritten,
  evaluate,
  EXEMPT,
  EXEMPT_REASON,
  EXEMPT_UNTIL,
  MAX_SECONDS,
  requiredAnnotations,
  STARTUP_SECONDS,
} from '../../policy/index.js';
import type { Evaluation, Mode } from '../../policy/index.js';
import type { Measurement, Suggestion } from '../outcome.js';
import { AS_A_CONTROLLER, type Plan } from '../plan/plan.js';
import { allowedSecondsOf, type Subject } from '../plan/subject.js';

// An annotation is suggested only once the policy has been seen to give it the wanted effect.

const SHARED_ENDPOINT = 'shared-endpoint';
/** A busy node or a cold cache slows a start down. */
const HEADROOM = 2;
const TIGHT_SHARE = 0.8;
/** How far a measured start may be from the truth. */
const DOUBT_SECONDS = 2;
/** Where the policy wants an exemption to end. */
const EXEMPTION_DAYS = 180;

/** The probe ticks on its own clock, so the kill comes at any time in the last period of the allowance. */
export function mayBeKilled(seconds: number, allowed: number, { patched }: Subject): boolean {
  const period = (patched.startupProbe ?? patched.livenessProbe)?.periodSeconds ?? 0;
  return seconds > allowed - Math.max(0, period - DOUBT_SECONDS);
}

export function isTight(seconds: number, allowed: number, subject: Subject): boolean {
  return seconds > TIGHT_SHARE * allowed || mayBeKilled(seconds, allowed, subject);
}

export function fixForStart(seconds: number, subject: Subject, plan: Plan): string {
  const wanted = withHeadroom(seconds);
  if (budgetHelps(wanted, subject, plan)) return `annotate the Pod template with ${STARTUP_SECONDS}: "${wanted}"`;
  const { startupProbe: own, livenessProbe: liveness } = subject.written;
  if (!own) return `add a startupProbe with liveness's handler, periodSeconds: 2 and failureThreshold: ${wanted / 2}`;
  const threshold = Math.max(own.failureThreshold, Math.ceil(wanted / own.periodSeconds));
  const handler = subject.gate && liveness ? "a handler that passes no sooner than liveness's, and " : '';
  return `give its startupProbe ${handler}failureThreshold: ${threshold}`;
}

export function suggest(measurements: readonly Measurement[], plan: Plan): Suggestion[] {
  const budgets = plan.subjects.flatMap((subject) => {
    const { startSeconds, allowedStartSeconds } = measurements.find((one) => one.container === subject.name) ?? {};
    if (startSeconds == null || !isTight(startSeconds, allowedStartSeconds ?? Infinity, subject)) return [];
    return [withHeadroom(startSeconds)].filter((wanted) => budgetHelps(wanted, subject, plan));
  });
  const budget = budgets.length > 0 ? [{ annotation: STARTUP_SECONDS, value: String(Math.max(...budgets)) }] : [];
  return [...budget, ...exemptions(measurements, plan)];
}

function withHeadroom(seconds: number): number {
  return Math.min(Math.ceil((seconds * HEADROOM) / 10) * 10, MAX_SECONDS);
}

/** It holds for the whole Pod, so it must also take nothing from another container. */
function budgetHelps(seconds: number, { name }: Subject, plan: Plan): boolean {
  const [before = [], after = []] = [{}, { [STARTUP_SECONDS]: String(seconds) }].map(
    (annotations) => evaluateWith(annotations, plan.context.mode, plan).patched.containers,
  );
  return after.every((container, index) => {
    const [now, then] = [allowedSecondsOf(before[index] ?? container), allowedSecondsOf(container)];
    return container.name === name ? then > now && then >= seconds : then >= now;
  });
}

/** For a shared endpoint that kept passing with no network. */
function exemptions(measurements: readonly Measurement[], plan: Plan): Suggestion[] {
  const flagged = (annotations: JsonObject): string[] =>
    evaluateWith(annotations, 'enforce', plan)
      .findings.filter(({ rule }) => rule === SHARED_ENDPOINT)
      .map(({ container }) => container.name);
  const before = flagged({});
  const harmless = measurements.filter(
    (one) => one.cutSeconds !== null && one.livenessFailedAfterSeconds === null && before.includes(one.container),
  );
  const added = (key: string, texts: string[], separator: string): string =>
    [plan.workload.pod.annotations[key], ...texts].filter((text) => typeof text === 'string' && text).join(separator);
  const exempt = added(
    EXEMPT,
    harmless.map(({ container }) => `${SHARED_ENDPOINT}:${container}`),
    ', ',
  );
  const evidence = harmless.map(
    ({ endpoint, cutSeconds }) =>
      `${endpoint ?? ''} kept passing for ${Math.floor(cutSeconds ?? 0)} s with no network (drill, ${plan.context.today})`,
  );
  const { policy, today } = plan.context;
  const needsDate =
    requiredAnnotations(policy).includes(EXEMPT_UNTIL) && !(EXEMPT_UNTIL in plan.workload.pod.annotations);
  const annotations = {
    [EXEMPT]: exempt,
    [EXEMPT_REASON]: added(EXEMPT_REASON, evidence, '; '),
    ...(needsDate && { [EXEMPT_UNTIL]: dayOf(new Date(Date.parse(today) + EXEMPTION_DAYS * DAY_MS)) }),
  };
  if (harmless.length === 0 || flagged(annotations).length === before.length) return [];
  return Object.entries(annotations).map(([annotation, value]) => ({ annotation, value }));
}

function evaluateWith(annotations: JsonObject, mode: Mode, { workload, context }: Plan): Evaluation {
  const written = asWritten(workload.pod);
  const pod = { ...written, annotations: { ...written.annotations, ...annotations } };
  return evaluate({ ...workload, pod }, { ...context, mode }, AS_A_CONTROLLER);
}
