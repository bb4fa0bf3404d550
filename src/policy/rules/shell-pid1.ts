import { asShellCall, passesSignalsOn } from '../pod/shell.js';
import type { Problem, Rule } from './rule.js';

export const shellPid1Rule: Rule = {
  id: 'shell-pid1',
  summary: '`command` runs the program under `sh -c` or the like, with no `exec` or `trap`',
  defaultAction: 'warn',
  scope: 'serving',
  field: 'command',
  options: {},

  // Without `command`, the image's entrypoint gets the arguments, and admission cannot see what it does with them.
  check: ({ command, args }) => (command.length > 0 ? shellAsPid1(command.concat(args)) : undefined),
};

function shellAsPid1(argv: readonly string[]): Problem | undefined {
  const call = asShellCall(argv);
  if (!call || passesSignalsOn(call.script)) return undefined;
  return {
    message: 'runs its program under a shell, so SIGTERM may never reach it and it is killed in mid-request',
    fix: 'start the program with exec, or without the shell',
  };
}
