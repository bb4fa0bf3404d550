import parse from 'shell-quote/parse.js';
import { asShellCall, programName } from './shell.js';

/** One simple command of a script. */
export interface Command {
  /** Without its folder. */
  program: string;
  args: string[];
  /** What follows it, such as `&&`, `|` or `;`. */
  operator: string;
  /** Whether it is inside an `if`, a `case` or a loop. */
  isInBranch: boolean;
  /** Whether `exec` ends the script with it. */
  isExec: boolean;
}

export interface Script {
  commands: Command[];
  /** Whether some commands may not run, as with `if` or `||`. */
  branches: boolean;
  loops: boolean;
}

/** This bounds the time that a tenant's script can take. Nothing is said of a longer one. */
const MAX_SCRIPT_LENGTH = 2048;
const LOOPS = ['while', 'until', 'for'];
const BRANCHES = ['if', 'case'];
const KEYWORDS = new Set([...LOOPS, ...BRANCHES, 'then', 'elif', 'else', 'fi', 'do', 'done', 'esac', '{', '}', 'exec']);
const SEPARATORS = new Set(['&&', '||', ';', ';;', '|', '&', '(', ')']);

const scripts = new WeakMap<readonly string[], Script | undefined>();

/** What a command line runs: the script of `sh -c`, or else itself. Undefined where that cannot be read. */
export function scriptOf(argv: readonly string[]): Script | undefined {
  if (!scripts.has(argv)) scripts.set(argv, read(argv));
  return scripts.get(argv);
}

type Reading = Script & { depth: number };

function read(argv: readonly string[]): Script | undefined {
  const text = asShellCall(argv)?.script;
  if (text === undefined) return { commands: toCommand(argv, ';', false), branches: false, loops: false };
  if (text.length > MAX_SCRIPT_LENGTH) return undefined;
  const script: Reading = { commands: [], branches: false, loops: false, depth: 0 };
  try {
    for (const line of text.replaceAll('\\\n', '').split('\n')) addLine(line, script);
  } catch {
    // The parser throws on a broken substitution.
    return undefined;
  }
  return script;
}

function addLine(line: string, script: Reading): void {
  let words: string[] = [];
  for (const token of [...parse(line, (name) => `$${name}`), { op: ';' }]) {
    if (typeof token === 'string') words.push(token);
    else if ('pattern' in token) words.push(token.pattern);
    else if ('op' in token && !SEPARATORS.has(token.op)) words.push(token.op);
    else if ('op' in token) {
      const keywords = words.slice(0, 2).filter((word) => KEYWORDS.has(word));
      if (keywords.some((word) => BRANCHES.includes(word) || LOOPS.includes(word))) script.depth++;
      if (['fi', 'esac', 'done'].includes(words[0] ?? '')) script.depth--;
      script.loops ||= keywords.some((word) => LOOPS.includes(word));
      script.branches ||= script.depth > 0 || token.op === '||';
      script.commands.push(...toCommand(words, token.op, script.depth > 0));
      words = [];
    }
  }
}

function toCommand(words: readonly string[], operator: string, isInBranch: boolean): Command[] {
  const start = words.findIndex((word) => !KEYWORDS.has(word) && !/^\w+=/.test(word));
  return start < 0
    ? []
    : [
        {
          program: programName(words[start] ?? ''),
          args: words.slice(start + 1),
          operator,
          isInBranch,
          isExec: words[start - 1] === 'exec',
        },
      ];
}
