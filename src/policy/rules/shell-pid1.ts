import { valueAt } from '../../base/json.js';
import type { Container } from '../pod/pod.js';
import { scriptOf } from '../pod/script.js';
import { asShellCall, passesSignalsOn, programName, type ShellCall } from '../pod/shell.js';
import type { Rule } from './rule.js';

/** Each runs the program as a child, and mostly under a shell of its own. */
const LAUNCHER = /^(npm|npx|yarn|pnpm|go run)( |$)/;
const INIT = /^(tini(-static)?(-\w+)?|docker-init|catatonit|dumb-init)$/;
const CONSEQUENCE = 'so SIGTERM may never reach it and it is killed in mid-request';

export const shellPid1Rule: Rule = {
  id: 'shell-pid1',
  summary: '`command` runs the program under `sh -c` with no `exec` or `trap`, or under a launcher such as `npm start`',
  defaultAction: 'warn',
  scope: 'serving',
  field: 'command',
  options: {},

  check(container) {
    // Without `command`, the image's entrypoint gets the arguments, and admission cannot see what it does with them.
    if (container.command.length === 0) return undefined;
    const line = container.command.concat(container.args);
    const argv = signalledBy(line, container);
    if (!argv) return undefined;
    const call = asShellCall(argv);
    if (call && !passesSignalsOn(call.script) && !handsOverToScript(argv, call)) {
      const shell = argv === line ? 'a shell' : 'a shell, which is all that its init signals';
      return {
        message: `runs its program under ${shell}, ${CONSEQUENCE}`,
        fix: 'start the program with exec, or without the shell',
      };
    }
    const last = call?.script.includes('trap') ? undefined : scriptOf(argv)?.commands.at(-1);
    const launcher = last && LAUNCHER.exec(`${last.program} ${last.args[0] ?? ''}`)?.[1];
    if (!launcher) return undefined;
    return {
      message: `runs its program under ${launcher}, ${CONSEQUENCE}`,
      fix: 'see with probeguard drill whether it does, or start the program itself',
    };
  },
};

export function isInit(program: string): boolean {
  return INIT.test(programName(program));
}

/** bash replaces itself with a plain last command. A script file there is as good as the image's own entrypoint. */
function handsOverToScript(argv: string[], { shell }: ShellCall): boolean {
  const commands = (shell === 'bash' && scriptOf(argv)?.commands) || [];
  const last = commands.at(-1);
  const isPlain = last?.operator === ';' && !last.isInBranch && commands.at(-2)?.operator !== '|';
  return isPlain && last.program.endsWith('.sh') && !last.args.some((arg) => /^[<>]/.test(arg));
}

/** The command line of the one process that gets SIGTERM. Undefined where an init signals the whole group. */
function signalledBy(line: string[], { raw }: Container): string[] | undefined {
  const init = programName(line[0] ?? '');
  if (!INIT.test(init)) return line;
  const start = line.findIndex(
    (word, index) => index > 0 && !word.startsWith('-') && !/^-[pe]$/.test(line[index - 1] ?? ''),
  );
  const hasFlag = (flag: RegExp): boolean => line.slice(1, Math.max(1, start)).some((word) => flag.test(word));
  const hasVariable = (name: string): boolean =>
    Array.isArray(raw.env) && raw.env.some((one) => valueAt(one, ['name']) === name);
  const signalsGroup =
    init === 'dumb-init'
      ? !hasFlag(/^(-\w*c\w*|--single-child)$/)
      : hasFlag(/^-[a-z]{0,4}g/) || hasVariable('TINI_KILL_PROCESS_GROUP');
  return signalsGroup || start < 0 ? undefined : line.slice(start);
}
