import { quote } from '../base/text.js';
import type { Measurement, Outcome } from '../drill/outcome.js';
import { rowRenderer, type Row } from './explanation.js';
import { inert, plural, titleOf } from './report.js';
import { renderResult, type Colors } from './text.js';

const LEGEND = '- runs   = passes   ~ preStop hook\nP passes   F fails   T SIGTERM   X exits   K killed';
const BOUNDS = { lower: 'at least ', upper: 'at most ' };

interface Section {
  heading: string;
  measured: Row | undefined;
  /** What it is held against, by label. */
  limits: Record<string, Row>;
}

/** The timelines as measured, then the findings, then what to commit. */
export function renderDrillText(outcome: Outcome, colors: Colors): string {
  const { result, unmeasured, suggestions } = outcome;
  const timelines = outcome.measurements.flatMap((measurement) => {
    const sections = [starting, failing, stopping].flatMap((sectionOf) => sectionOf(measurement) ?? []);
    const title = colors.bold(`${inert(titleOf(result))}, container ${quote(measurement.container)}`);
    return sections.length > 0 ? [title, ...sections.map((section) => renderSection(section, colors))] : [];
  });
  const gaps = unmeasured.map(
    ({ experiment, reason }) => `${colors.yellow('unmeasured')}  ${experiment}: ${inert(reason)}`,
  );
  const annotations = suggestions.map(({ annotation, value }) => `    ${annotation}: ${inert(JSON.stringify(value))}`);
  const blocks = [
    ...timelines,
    timelines.length > 0 && colors.dim(LEGEND),
    result.findings.length + result.notices.length > 0 && renderResult(result, colors).trimEnd(),
    gaps.join('\n'),
    annotations.length > 0 &&
      [colors.bold('Commit this to the Pod template:'), '  annotations:', ...annotations].join('\n'),
    `${drillSummaryOf(outcome)}; judged ${inert(outcome.allowance)}`,
  ];
  return `${blocks.filter(Boolean).join('\n\n')}\n`;
}

export function drillSummaryOf({ result: { findings }, unmeasured }: Outcome): string {
  const found = findings.length > 0 ? plural(findings.length, 'finding') : 'no findings';
  return unmeasured.length > 0 ? `${found}, ${unmeasured.length} unmeasured` : found;
}

function renderSection({ heading, measured, limits }: Section, colors: Colors): string {
  const render = rowRenderer([...(measured ? [measured] : []), ...Object.values(limits)]);
  const lines = Object.entries(limits).flatMap(([label, row]) => render(label, row));
  return [`  ${heading}`, ...(measured ? render('measured', measured).map(colors.cyan) : []), ...lines].join('\n');
}

function starting(measurement: Measurement): Section | undefined {
  const { endpoint, startSeconds: seconds, startBound } = measurement;
  const { allowedStartSeconds: allowed, allowedStartSecondsAsWritten: written } = measurement;
  if (allowed === null || written === null) return undefined;
  const killed = (at: number): Row => row([[at, '-', 'K']], `killed by ${at} s`);
  const caption = `passes after ${startBound ? BOUNDS[startBound] : ''}${seconds ?? 0} s`;
  return {
    heading: `Starting: until ${endpoint ?? ''} passes`,
    measured: seconds === null ? row([], 'did not pass') : row([[seconds, '-', 'P']], caption),
    limits: { 'as written': killed(written), ...(allowed !== written && { 'as patched': killed(allowed) }) },
  };
}

function failing(measurement: Measurement): Section | undefined {
  const { cutSeconds, livenessFailedAfterSeconds: failed, livenessRecoveredAfterSeconds: recovered } = measurement;
  if (cutSeconds === null) return undefined;
  const heading = `Failing: it can reach nothing for ${Math.floor(cutSeconds)} s`;
  if (failed === null)
    return { heading, measured: row([[cutSeconds, '=', '=']], 'liveness keeps passing'), limits: {} };
  const failure: Stretch = [failed, '=', 'F'];
  const end: Stretch = recovered === null ? [cutSeconds, '-', '>'] : [cutSeconds + recovered, '-', 'P'];
  const after = recovered === null ? 'does not recover' : `passes ${recovered} s after the cut ends`;
  return { heading, measured: row([failure, end], `liveness fails after ${failed} s`, after), limits: {} };
}

function stopping(measurement: Measurement): Section | undefined {
  const { stopSeconds, sigtermAtSeconds: sigterm, graceSeconds, exitCode, requestStatus } = measurement;
  if (stopSeconds === null || graceSeconds === null) return undefined;
  const hook: Stretch[] = sigterm === null ? [] : [[sigterm, '~', 'T']];
  const fill = sigterm === null ? '~' : '-';
  const [mark, ending] = exitCode === 137 ? ['K', 'killed'] : ['X', `exit ${exitCode ?? 0},`];
  const captions = [
    `${ending} ${stopSeconds} s after ${sigterm === null ? 'its hook began' : 'SIGTERM'}`,
    ...(requestStatus === null ? [] : [`the request in flight gets HTTP ${requestStatus}`]),
  ];
  const limit = `${sigterm === null ? '' : `SIGTERM at ${sigterm} s, `}SIGKILL at ${graceSeconds} s`;
  return {
    heading: 'Stopping: it is deleted',
    measured: row([...hook, [(sigterm ?? 0) + stopSeconds, fill, mark]], ...captions),
    limits: { allowed: row([...hook, [graceSeconds, fill, 'K']], limit) },
  };
}

type Stretch = [seconds: number, fill: string, mark: string];

function row(stretches: Stretch[], ...captions: string[]): Row {
  return { stretches: stretches.map(([seconds, fill, mark]) => ({ seconds, fill, mark })), captions };
}
