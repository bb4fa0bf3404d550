import { inert } from '../report/report.js';
import { colorsFor, type Colors } from '../report/text.js';
import { fails, type WorkloadResult, type Threshold } from '../results/result.js';

export const EXIT = { pass: 0, finding: 1, trouble: 2 } as const;

export function colorsOf(stream: { isTTY?: boolean }): Colors {
  // On a pipe `isTTY` is undefined, for which the colour library would make a guess of its own.
  return colorsFor(stream.isTTY === true && !process.env.NO_COLOR && process.env.TERM !== 'dumb');
}

/** Everything but the result goes to standard error, so that the result can be piped. */
export function tell(message: string): void {
  process.stderr.write(`probeguard: ${inert(message)}\n`);
}

export function exitCodeFor(results: readonly WorkloadResult[], failOn: Threshold): number {
  return results.some(({ findings }) => findings.some((finding) => fails(finding, failOn))) ? EXIT.finding : EXIT.pass;
}
