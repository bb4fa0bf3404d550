import { quote } from '../../base/text.js';
import type { Life } from '../../incidents/history.js';
import type { Exit, Time } from '../../incidents/status.js';
import { allowLongerStart } from './advice.js';
import { timesOf, type Signal } from './events.js';
import { timesDuring, type Fact, type Subject, type Verdict } from './observation.js';
import { latestKill, type Schedule } from './shape.js';
import { withoutPatch } from './starts.js';

/** For times that are cut to whole seconds, and a kubelet that is busy. */
const SLACK_SECONDS = 3;
/** How long after its Pod a container may have started. */
const IMAGE_PULL_SECONDS = 300;

export interface Kill {
  probe: 'liveness' | 'startup';
  /** After how many seconds of its life. Absent where no Event tells of this kill, and it is inferred. */
  seconds?: number;
}

export function restartFacts(life: Life, subject: Subject): Fact[] {
  const { exit } = life;
  const { history, pod } = subject;
  if (!exit || exit.at >= (pod.history.deletion?.requestedAt ?? Infinity)) return [];
  const kill = killOf(life, subject);
  const isProven = kill?.seconds !== undefined;
  // A container also exits for good when its Pod is evicted by the node.
  const isRestarted = isProven || life !== history.lives.at(-1) || history.waiting !== undefined;
  if (!isRestarted) return [];
  const facts: Fact[] = [{ type: 'restart', at: exit.at }];
  if (isProven) facts.push({ type: 'probe-restart', at: exit.at });
  if (!kill) return facts;
  const verdict = killedWhileStarting(life, kill, subject);
  return [...facts, { type: 'kill', at: exit.at, phase: verdict ? 'starting' : 'running', verdict }];
}

/** Which probe ended a life, if one did. */
export function killOf(life: Life, subject: Subject): Kill | undefined {
  if (!life.exit || life.exit.cause === 'out-of-memory') return undefined;
  for (const probe of ['startup', 'liveness'] as const) {
    const [time] = timesDuring(life, subject, `${probe}-kill`);
    if (time !== undefined) return { probe, seconds: time - life.startedAt };
  }
  return inferKill(life, life.exit, subject);
}

/** A probe that keeps failing uses up the Pod's ration of Events, and then its `Killing` Event is never sent. */
function inferKill(life: Life, exit: Exit, { shape: { startup, liveness }, events }: Subject): Kill | undefined {
  if (!['completed', 'sigterm', 'sigkill'].includes(exit.cause)) return undefined;
  const lived = exit.at - life.startedAt;
  const fits = (schedule: Schedule, head = 0): boolean =>
    lived >= schedule.allowance - schedule.period - 1 &&
    lived <= head + latestKill(schedule) + schedule.grace + SLACK_SECONDS;
  const gave = (signal: Signal): boolean => timesOf(events, signal).some((time) => time <= exit.at);
  const neverPassed = life.wasReady === false && life.passedStartupAt === undefined;
  if (startup && neverPassed && fits(startup) && gave('startup-failure')) return { probe: 'startup' };
  return liveness && fits(liveness, startup?.allowance) && gave('liveness-kill') ? { probe: 'liveness' } : undefined;
}

function isSeenUp({ wasReady }: Life, { shape }: Subject): boolean {
  return wasReady === true && shape.readiness !== undefined;
}

function killedWhileStarting(life: Life, kill: Kill, subject: Subject): Verdict | undefined {
  const { shape } = subject;
  const schedule = shape[kill.probe];
  if (!schedule) return undefined;
  if (kill.probe === 'startup') return killedByStartupProbe(kill, schedule, subject);
  const neverReady = shape.readiness !== undefined && life.wasReady === false;
  if (!neverReady && !isAtFirstChance(life, kill, subject)) return undefined;
  const when = kill.seconds === undefined ? '' : ` ${kill.seconds} s after its start`;
  const how = neverReady ? 'before it had ever been ready' : 'at its first chance';
  return {
    rule: 'killed-while-starting',
    suspected: !neverReady || kill.seconds === undefined,
    message: `liveness killed container ${quote(shape.name)}${when}, ${how}, so it may never finish starting`,
    fix: shape.startup
      ? 'make the startupProbe check what liveness checks: it passed before the container was up'
      : allowLongerStart(shape, schedule.allowance),
  };
}

/** Whether liveness can never have passed. */
function isAtFirstChance(life: Life, { seconds = 0 }: Kill, subject: Subject): boolean {
  const { liveness, startup, sharesEndpoint, protection } = subject.shape;
  if (!liveness || startup || (isSeenUp(life, subject) && (sharesEndpoint || protection))) return false;
  return seconds <= latestKill(liveness) + SLACK_SECONDS;
}

function killedByStartupProbe({ seconds }: Kill, { allowance }: Schedule, { shape }: Subject): Verdict {
  const name = quote(shape.name);
  const longer = allowLongerStart(shape, allowance);
  if (shape.protection !== 'copy') {
    const message = `the startup probe killed container ${name}, which had not started within its ${allowance} s`;
    const fix = `if it is only slow, ${longer}; if not, see that the probe's port and path are right`;
    return { rule: 'killed-while-starting', suspected: seconds === undefined, message, fix };
  }
  return {
    rule: 'held-by-startup-probe',
    suspected: true,
    message: `the startup probe that probeguard gave container ${name} used its whole ${allowance} s and never passed`,
    fix: `if it is only slow, ${longer}; if liveness can pass only after readiness, ${withoutPatch(shape.name)}`,
  };
}

/** The kill that began a crash loop, where the status has forgotten that life and only an Event remembers it. */
export function forgottenKill(subject: Subject): Fact[] {
  const [at] = timesOf(subject.events, 'liveness-kill');
  const oldest = subject.history.lives[0];
  if (at === undefined || !oldest || at > oldest.startedAt) return [];
  return wasUpAt(at, subject) ? [{ type: 'kill', at, phase: 'running', isInferred: true }] : [];
}

function wasUpAt(time: Time, { pod, shape: { liveness, readiness, startup }, history }: Subject): boolean {
  if (!liveness) return false;
  const reach = latestKill(liveness) - liveness.delay + liveness.grace + SLACK_SECONDS;
  if ((readiness ?? startup) && Math.abs(time - (pod.unreadySince ?? Infinity)) <= reach) return true;
  if (startup) return history.lives.some(({ wasReady }) => wasReady);
  return time - (pod.startTime ?? Infinity) > latestKill(liveness) + IMAGE_PULL_SECONDS;
}
