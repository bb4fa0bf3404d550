import { listSome, quote } from '../../base/text.js';
import { delayPatch, type Delays } from '../patch/delay.js';
import type { Edit } from '../patch/fields.js';
import { delayOf } from '../patch/record.js';
import { leadingSleepOf } from '../pod/leading-sleep.js';
import { loadBalancerOf } from '../pod/load-balancers.js';
import type { Container } from '../pod/pod.js';
import type { Problem, Rule, Surroundings } from './rule.js';
import { anyOrder, isZeroSleep, keptOrder, type StopOrder } from './stop-order.js';

export const PRESTOP_SECONDS = 'probeguard/prestop-seconds';

const ID = 'missing-prestop';
/** Anything shorter says that the owner wants the Pod gone at once. */
const MIN_GRACE_SECONDS = 3;
const MAX_NAMES = 10;
const GRACE = 'raise terminationGracePeriodSeconds by as much';

type Settings = Record<'sleepSeconds', number> & Record<'sizeToLoadBalancer' | 'keepStopOrder', boolean>;
type ProblemText = Pick<Problem, 'message' | 'fix'>;

export const missingPrestopRule: Rule<Settings> = {
  id: ID,
  summary: 'A regular container with no preStop hook',
  patchSummary: 'Adds a native sleep and as much grace period, and keeps the stop order',
  defaultAction: 'patch',
  scope: 'serving',
  options: {
    sleepSeconds: {
      default: 5,
      description: 'How long SIGTERM waits for traffic to move away',
      annotation: PRESTOP_SECONDS,
    },
    sizeToLoadBalancer: {
      default: false,
      description: "Whether a cloud load balancer's readiness gate lengthens the sleep to 120 s",
    },
    keepStopOrder: {
      default: true,
      description: 'With false, every container with no hook gets a sleep, whatever hooks the others have',
    },
  },

  checkPod(surroundings, settings) {
    const { pod, recorded, withdrawn, originalGraceSeconds, isExempt } = surroundings;
    const isHurried = originalGraceSeconds < MIN_GRACE_SECONDS;
    const isDropped = withdrawn.some(({ field }) => field === 'lifecycle.preStop');
    const order = (settings.keepStopOrder ? keptOrder : anyOrder)(surroundings, secondsFor(surroundings, settings));
    const delays = new Map(isHurried || isDropped ? [] : order.delays);
    // An exempt container is not touched, not even to take a sleep back.
    for (const change of recorded) {
      if (change.container && delayOf(change) > 0 && isExempt(ID, change.container))
        delays.set(change.container, delayOf(change));
    }
    const { edits, outdated } = delayPatch(pod, delays, recorded);
    const isExact = edits.every((edit) => typeof edit.new !== 'number' || Number.isSafeInteger(edit.new));
    return {
      edits: isExact ? edits : [],
      outdated,
      notices: isHurried || isDropped ? [] : noticesOn(order, delays, surroundings),
      check: isHurried ? () => undefined : checkFor(order, isExact ? edits : [], surroundings),
    };
  },
};

function secondsFor({ pod, annotated }: Surroundings, { sleepSeconds, sizeToLoadBalancer }: Settings): number {
  const isSized = sizeToLoadBalancer && annotated[ID] === undefined;
  return Math.max(sleepSeconds, (isSized ? loadBalancerOf(pod)?.safeSeconds : undefined) ?? 0);
}

/** The words are about the whole Pod, so they are put together once. */
function checkFor(
  order: StopOrder,
  edits: Edit[],
  surroundings: Surroundings,
): (container: Container) => Problem | undefined {
  const { ownContainers, asWritten } = surroundings;
  const { delays, seconds } = order;
  const editsOf = new Map<Container | undefined, Edit[]>();
  for (const edit of edits) editsOf.set(edit.container, [...(editsOf.get(edit.container) ?? []), edit]);
  const growing = namesOf(ownContainers.filter((one) => asWritten(one).preStop && delays.has(one)));
  const summary = `a ${seconds} s preStop sleep${growing && ` (and ${seconds} s more in the hook of ${growing})`}`;
  const message = `has no preStop hook, so ${consequenceIn(ownContainers)}`;
  const fix = `${addSleep(seconds)} and ${GRACE}${growing && `, and lengthen the sleep of ${growing} by ${seconds} s`}`;
  let unpatched: ProblemText | undefined;
  return (container) => {
    if (container.preStop) return undefined;
    if (!delays.has(container)) return (unpatched ??= problemWithoutSleep(order, message, surroundings));
    const own = editsOf.get(container);
    return { message, fix, patch: own && { summary, edits: own } };
  };
}

/** A Service can target a port that is not declared, so a Pod with no port may have one or not. */
function consequenceIn(containers: readonly Container[]): string {
  const hasPort = ({ ports, readinessProbe: probe }: Container): boolean =>
    ports.length > 0 || (probe !== undefined && probe.handler?.type !== 'exec');
  return containers.some(hasPort)
    ? 'it gets SIGTERM before it has left its Service and rollouts drop requests'
    : 'it gets SIGTERM at once, and if anything sends it requests, rollouts drop some';
}

function problemWithoutSleep(
  { obstacle, seconds }: StopOrder,
  message: string,
  surroundings: Surroundings,
): ProblemText {
  const { ownContainers, mainContainer, asWritten, isExempt } = surroundings;
  if (obstacle === 'main-hook') {
    const main = quote(mainContainer?.name ?? '');
    return {
      message: `has no preStop hook and gets no sleep, because it may be meant to stop before ${main}, which has a hook`,
      fix: `if ${main} needs it until the end, ${addSleep(seconds)} and ${GRACE}; if not, exempt it from this rule`,
    };
  }
  const movable = ownContainers.filter((one) => !isExempt(ID, one) && !isZeroSleep(asWritten(one).preStop));
  const hooked = movable.filter((one) => asWritten(one).preStop);
  const fixed = namesOf(hooked.filter((one) => leadingSleepOf(asWritten(one).preStop) === undefined));
  const growing = namesOf(hooked.filter((one) => leadingSleepOf(asWritten(one).preStop) !== undefined));
  const hookless = namesOf(movable.filter((one) => !asWritten(one).preStop && !one.isSidecar));
  const steps = [
    `${addSleep(seconds)} to ${hookless}`,
    `make the hook of ${fixed} begin with sleep ${seconds}`,
    ...(growing ? [`lengthen the sleep of ${growing} by ${seconds} s`] : []),
  ];
  return {
    message: `${message}; it gets no sleep, because the hook of ${fixed} cannot be delayed with it`,
    fix: `to keep their order, ${steps.join(', ')}, and ${GRACE}`,
  };
}

function noticesOn(order: StopOrder, delays: Delays, { ownContainers }: Surroundings): string[] {
  const { leftBehind, overtaken = [], seconds } = order;
  if (leftBehind.length + overtaken.length === 0) return [];
  const moved = overtaken.length > 0 ? namesOf(ownContainers.filter((one) => delays.has(one))) : '';
  return [
    ...leftBehind.filter((one) => !delays.has(one)).map((one) => stopsFirst(one, order)),
    ...overtaken.map(
      ({ name }) =>
        `container ${quote(name)} keeps its preStop hook while ${moved} stops ${seconds} s later, so it may now stop first; if it has to outlive ${moved}, make its hook wait ${seconds} s longer`,
    ),
  ];
}

function stopsFirst({ name, preStop }: Container, { seconds }: StopOrder): string {
  const isZero = isZeroSleep(preStop);
  const choice = isZero ? 'sleeps 0 s in preStop' : `is exempt from ${ID}`;
  const outcome = preStop && !isZero ? 'may now stop first' : 'now stops first';
  return `container ${quote(name)} ${choice} while the others stop ${seconds} s later, so it ${outcome}`;
}

function addSleep(seconds: number): string {
  return `add lifecycle.preStop.sleep.seconds: ${seconds}`;
}

function namesOf(containers: readonly Container[]): string {
  return listSome(
    containers.map(({ name }) => quote(name)),
    MAX_NAMES,
  );
}
