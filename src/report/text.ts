import picocolors from 'picocolors';
import { compareActions } from '../policy/index.js';
import type { Position, ReportedFinding, WorkloadResult } from '../results/result.js';
import { inert, plural, titleOf, type Report } from './report.js';

export type Colors = ReturnType<typeof picocolors.createColors>;

export function colorsFor(isColored: boolean): Colors {
  return picocolors.createColors(isColored);
}

const COLOR_OF = { deny: 'red', patch: 'cyan', warn: 'yellow' } as const;

export function renderText({ results, errors }: Report, colors: Colors): string {
  const sections = results
    .filter(({ findings, notices }) => findings.length + notices.length > 0)
    .map((result) => renderResult(result, colors));
  return [...sections, `${summaryOf(results, errors.length)}\n`].join('\n');
}

export function renderResult(result: WorkloadResult, colors: Colors): string {
  const findings = result.findings.toSorted((a, b) => compareActions(a.action, b.action));
  const lines = [
    colors.bold(inert(titleOf(result))) + where(result.position, colors),
    ...findings.flatMap((finding) => renderFinding(finding, colors)),
    ...result.notices.map(
      ({ message, position }) => `  ${colors.dim('note ')}  ${inert(message)}${where(position, colors)}`,
    ),
  ];
  return `${lines.join('\n')}\n`;
}

function renderFinding({ action, rule, message, fix, position }: ReportedFinding, colors: Colors): string[] {
  return [
    `  ${colors[COLOR_OF[action]](action.padEnd(5))}  ${rule}${where(position, colors)}`,
    `         ${inert(message)}`,
    `         fix: ${inert(fix)}`,
  ];
}

function where(position: Position | undefined, colors: Colors): string {
  return position ? `  ${colors.dim(`${inert(position.file)}:${position.line}`)}` : '';
}

function summaryOf(results: WorkloadResult[], errorCount: number): string {
  const dockerfiles = results.filter(({ kind }) => kind === 'Dockerfile').length;
  const workloads = results.filter(
    ({ kind, isUnjudged }) => kind !== 'Dockerfile' && kind !== 'Policy' && !isUnjudged,
  ).length;
  const checked = plural(workloads, 'workload') + (dockerfiles > 0 ? ` and ${plural(dockerfiles, 'Dockerfile')}` : '');
  const findings = results.flatMap((result) => result.findings);
  const counts = Object.keys(COLOR_OF).map(
    (name) => `${findings.filter(({ action }) => action === name).length} ${name}`,
  );
  const unread = errorCount > 0 ? `; ${plural(errorCount, 'input')} could not be read` : '';
  return `${checked}: ${findings.length > 0 ? counts.join(', ') : 'no findings'}${unread}`;
}
