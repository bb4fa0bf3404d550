import { DockerfileParser, From, type Instruction } from 'dockerfile-ast';
import { parseOrUndefined } from '../base/json.js';
import { asShellCall, evaluate, readWorkload, type Context, type Workload } from '../policy/index.js';
import type { ReportedFinding, WorkloadResult } from '../results/result.js';
import { InputError } from './input-error.js';
import type { Source } from './sources.js';

interface Start {
  instruction: Instruction;
  argv: string[];
}

interface Stage {
  name: string;
  from: Instruction;
  ENTRYPOINT?: Instruction;
  CMD?: Instruction;
}

/** Admission never sees an image's entrypoint, so this is the only place where `shell-pid1` can find it. */
export function checkDockerfile({ file, text }: Source, context: Context): WorkloadResult {
  const stage = finalStage(DockerfileParser.parse(text).getInstructions());
  if (!stage) throw new InputError('this Dockerfile has no FROM', file);

  const start = startUnderShell(stage);
  const findings = start ? findingsOn(start, file, context) : [];
  const position = { file, line: lineOf(stage.from) };
  return { kind: 'Dockerfile', namespace: '', name: stage.name || file, position, findings, notices: [] };
}

/** The policy judges the command as it would a Pod's. */
function findingsOn({ instruction, argv }: Start, file: string, context: Context): ReportedFinding[] {
  const keyword = instruction.getKeyword();
  const pod = { apiVersion: 'v1', kind: 'Pod', spec: { containers: [{ name: keyword, command: argv }] } };
  const { findings } = evaluate(readWorkload(pod) as Workload, context, { patch: false, refuse: true });
  return findings
    .filter(({ path }) => path.at(-1) === 'command')
    .map(({ rule, action, message, fix }) => ({
      rule,
      action,
      container: '',
      message: message.replace(`container "${keyword}"`, keyword),
      fix: `${fix}, as in ${keyword} ["program", "argument"]`,
      position: { file, line: lineOf(instruction) },
    }));
}

function finalStage(instructions: Instruction[]): Stage | undefined {
  const stages: Stage[] = [];
  for (const instruction of instructions) {
    const keyword = instruction.getKeyword();
    const stage = stages.at(-1);
    if (instruction instanceof From) stages.push(startStage(instruction, stages));
    if (stage && keyword === 'CMD') stage.CMD = instruction;
    if (!stage || keyword !== 'ENTRYPOINT') continue;
    stage.ENTRYPOINT = instruction;
    // Setting the entrypoint drops a command that was only inherited.
    if (stage.CMD && lineOf(stage.CMD) < lineOf(stage.from)) stage.CMD = undefined;
  }
  return stages.at(-1);
}

function startStage(from: From, earlier: Stage[]): Stage {
  const base = earlier.findLast(({ name }) => name !== '' && name.toLowerCase() === from.getImage()?.toLowerCase());
  return { ...base, name: from.getBuildStage() ?? '', from };
}

function startUnderShell({ ENTRYPOINT, CMD }: Stage): Start | undefined {
  const [entrypoint, command] = [argvOf(ENTRYPOINT), argvOf(CMD)];
  // An entrypoint that is no shell, such as docker-entrypoint.sh, usually ends by running the command as it is.
  if (ENTRYPOINT && asShellCall([...entrypoint, ...command])) {
    return { instruction: ENTRYPOINT, argv: [...entrypoint, ...command] };
  }
  return CMD && { instruction: CMD, argv: command };
}

/** Whatever is not a JSON list of strings, Docker hands to the shell. That includes a list in single quotes. */
function argvOf(instruction: Instruction | undefined): string[] {
  // From the text itself: the parser's arguments lose their backslashes, and its content keeps comments.
  const content = instruction
    ?.getTextContent()
    .replace(/^[ \t]*#.*\r?\n/gm, '')
    .replace(/[\\`][ \t]*\r?\n/g, '')
    .replace(/^\S+\s*/, '');
  if (!content) return [];
  const list = parseOrUndefined(content);
  return Array.isArray(list) && list.every((word) => typeof word === 'string') ? list : ['/bin/sh', '-c', content];
}

function lineOf(instruction: Instruction): number {
  return instruction.getRange().start.line + 1;
}
