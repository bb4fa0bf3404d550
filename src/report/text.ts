import picocolors from 'picocolors';
import type { Position, Reported, Verdict } from '../admission/verdict.js';
import { compareActions } from '../policy/actions.js';
import { inert, plural, titleOf, type Report } from './report.js';

export type Colors = ReturnType<typeof picocolors.createColors>;

export function colorsFor(isColored: boolean): Colors {
  return picocolors.createColors(isColored);
}

const COLOR_OF = { deny: 'red', patch: 'cyan', warn: 'yellow' } as const;

export function renderText({ verdicts, errors }: Report, colors: Colors): string {
  const sections = verdicts
    .filter(({ findings, notices }) => findings.length + notices.length > 0)
    .map((verdict) => renderVerdict(verdict, colors));
  return [...sections, `${summaryOf(verdicts, errors.length)}\n`].join('\n');
}

function renderVerdict(verdict: Verdict, colors: Colors): string {
  const findings = verdict.findings.toSorted((a, b) => compareActions(a.action, b.action));
  const lines = [
    colors.bold(inert(titleOf(verdict))) + where(verdict.position, colors),
    ...findings.flatMap((finding) => renderFinding(finding, colors)),
    ...verdict.notices.map((notice) => `  ${colors.dim('note ')}  ${inert(notice)}`),
  ];
  return `${lines.join('\n')}\n`;
}

function renderFinding({ action, rule, message, fix, position }: Reported, colors: Colors): string[] {
  return [
    `  ${colors[COLOR_OF[action]](action.padEnd(5))}  ${rule}${where(position, colors)}`,
    `         ${inert(message)}`,
    `         fix: ${inert(fix)}`,
  ];
}

function where(position: Position | undefined, colors: Colors): string {
  return position ? `  ${colors.dim(`${inert(position.file)}:${position.line}`)}` : '';
}

function summaryOf(verdicts: Verdict[], errorCount: number): string {
  const dockerfiles = verdicts.filter(({ kind }) => kind === 'Dockerfile').length;
  const workloads = verdicts.filter(({ kind }) => kind !== 'Dockerfile' && kind !== 'Policy').length;
  const checked = plural(workloads, 'workload') + (dockerfiles > 0 ? ` and ${plural(dockerfiles, 'Dockerfile')}` : '');
  const findings = verdicts.flatMap((verdict) => verdict.findings);
  const counts = Object.keys(COLOR_OF).map(
    (name) => `${findings.filter(({ action }) => action === name).length} ${name}`,
  );
  const unread = errorCount > 0 ? `; ${plural(errorCount, 'input')} could not be read` : '';
  return `${checked}: ${findings.length > 0 ? counts.join(', ') : 'no findings'}${unread}`;
}
