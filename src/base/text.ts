const PLAIN = /^[ -~]*$/;
const UNPRINTABLE = /[\p{C}\p{Zl}\p{Zp}]/gu;
/** The first character of what a CI runner would obey: `::error::` at the start of a line, `##[error]` anywhere. */
const LOG_COMMAND = /(?<=^ {0,99}):(?=:[a-z])|#(?=#[a-z]{0,20}\[)/gi;
const NAMED_ESCAPES: Record<string, string> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };

/** Users' text as one short line: the API server drops a warning that holds a control character. */
export function printable(text: string, maxLength = 100): string {
  const shown = text.length > maxLength ? `${text.slice(0, maxLength)}...` : text;
  if (PLAIN.test(shown) && !shown.includes('##') && !shown.includes('::')) return shown;
  return shown.replace(UNPRINTABLE, escaped).replace(LOG_COMMAND, escaped);
}

function escaped(char: string): string {
  return NAMED_ESCAPES[char] ?? `\\u{${(char.codePointAt(0) ?? 0).toString(16)}}`;
}

/** Users' text as one word of a command that is printed to be pasted into a shell. */
export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${printable(text, Infinity).replaceAll("'", `'\\''`)}'`;
}

export function shellCommand(words: readonly string[]): string {
  return words.map(shellWord).join(' ');
}

export function quote(text: string): string {
  return `"${printable(text)}"`;
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** `a, b and 3 more` */
export function listSome(items: readonly string[], most: number): string {
  if (items.length <= most) return items.join(', ');
  return `${items.slice(0, most).join(', ')} and ${items.length - most} more`;
}

/** YAML ends a line at a lone carriage return too, and the parser does not. The length stays, and so every offset. */
export function withLineFeeds(yaml: string): string {
  return yaml.replace(/\r(?!\n)/g, '\n');
}

/** One UTF-16 unit as JSON and YAML escape it. */
export function jsonEscape(char: string): string {
  return `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** It goes into the path of a request. */
export function isNamespaceName(text: string): boolean {
  return /^[a-z0-9][-a-z0-9]*$/.test(text);
}
