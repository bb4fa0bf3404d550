import { inert } from '../report/report.js';
import { tell } from './output.js';

export interface ProgressLine {
  show(text: string): void;
  /** Leaves the terminal's line empty for other output. */
  clear(): void;
}

const FRAME_MS = 250;
const SPINNER = '|/-\\';

/** On a terminal, one line with a running clock. Elsewhere, such as in a CI log, a line for each change. */
export function progressLine(): ProgressLine {
  const { stderr } = process;
  const isLive = stderr.isTTY && process.env.TERM !== 'dumb';
  let current = { text: '', since: 0 };
  let timer: NodeJS.Timeout | undefined;
  const draw = (): void => {
    const elapsed = Date.now() - current.since;
    const frame = SPINNER.charAt(Math.floor(elapsed / FRAME_MS) % SPINNER.length);
    const line = `${frame} ${String(Math.floor(elapsed / 1000)).padStart(3)} s  ${inert(current.text)}`;
    // A line that wraps could not be drawn over.
    stderr.write(`\r\x1b[K${line.slice(0, (stderr.columns || 80) - 1)}`);
  };
  return {
    show(text) {
      if (text === current.text) return;
      current = { text, since: Date.now() };
      if (isLive) timer ??= setInterval(draw, FRAME_MS).unref();
      else tell(text);
    },
    clear() {
      if (timer) stderr.write('\r\x1b[K');
      clearInterval(timer);
      timer = undefined;
    },
  };
}
