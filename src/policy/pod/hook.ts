import type { Fields, JsonObject } from '../../base/json.js';
import { scriptOf, type Command } from './script.js';

/** A `preStop` or `postStart` hook. */
export interface Hook {
  /** Set for the kubelet's own sleep action. */
  sleepSeconds?: number;
  /** Set for an exec hook. */
  command?: string[];
  raw: JsonObject;
}

export interface Sleep {
  seconds: number;
  /** Whether the hook ends with that: it has no loop, and nothing else in it takes time. */
  isExact: boolean;
}

const UNITS: Record<string, number> = { '': 1, s: 1, m: 60, h: 3600 };
const INSTANT_PROGRAMS = ['echo', 'touch', 'rm', 'true', 'set', 'date', 'printf', 'exit'];

export function readHook(hook: Fields): Hook {
  const sleepSeconds = hook.object('sleep')?.integer('seconds');
  return { sleepSeconds, command: hook.object('exec')?.strings('command'), raw: hook.raw };
}

/** How long a hook sleeps, wherever in its script. Undefined where the spec shows no sleep. */
export function sleepOf(hook: Hook | undefined): Sleep | undefined {
  if (!hook?.command)
    return hook?.sleepSeconds === undefined ? undefined : { seconds: hook.sleepSeconds, isExact: true };
  const script = scriptOf(hook.command);
  const sleeps = script?.commands.map(secondsOf).filter((seconds) => seconds !== undefined) ?? [];
  if (!script || sleeps.length === 0) return undefined;
  const { commands, branches, loops } = script;
  const isQuick = (command: Command): boolean =>
    secondsOf(command) !== undefined || INSTANT_PROGRAMS.includes(command.program) || stopsServer(command);
  return {
    seconds: branches ? Math.max(...sleeps) : sleeps.reduce((sum, seconds) => sum + seconds),
    isExact: !branches && !loops && commands.every(isQuick),
  };
}

/** The command that closes the server's listener, if the hook comes to it before any sleep. */
export function stopBeforeSleep(hook: Hook | undefined): Command | undefined {
  const commands = (hook?.command && scriptOf(hook.command)?.commands) ?? [];
  const first = commands.find((command) => !INSTANT_PROGRAMS.includes(command.program));
  return first && stopsServer(first) ? first : undefined;
}

function secondsOf({ program, args: [duration = ''], operator }: Command): number | undefined {
  const [, amount, unit = ''] = /^(\d{1,9}(?:\.\d{1,9})?)([smh]?)$/.exec(duration) ?? [];
  return program === 'sleep' && amount && operator !== '&' ? Number(amount) * (UNITS[unit] ?? 1) : undefined;
}

function stopsServer({ program, args }: Command): boolean {
  const line = args.slice(0, 9).join(' ');
  if (['nginx', 'openresty'].includes(program)) return /(^| )-s (quit|stop)\b/.test(line);
  if (['apachectl', 'apache2ctl', 'httpd', 'catalina.sh'].includes(program)) return /\bstop\b/.test(line);
  // Any other signal, such as 0 or USR1, means what the program makes of it.
  const signal = /^-(?:s )?(?:SIG)?([A-Z][A-Z\d]+|\d+)\b/.exec(line)?.[1] ?? 'TERM';
  return ['kill', 'pkill', 'killall'].includes(program) && /^(TERM|QUIT|INT|KILL|15|3|2|9)$/.test(signal);
}
