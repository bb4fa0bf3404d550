const PLAIN = /^[ -~]*$/;
const UNPRINTABLE = /[\p{C}\p{Zl}\p{Zp}]/gu;
const NAMED_ESCAPES: Record<string, string> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };

/** Users' text as one short line: the API server drops a warning that holds a control character. */
export function printable(text: string, maxLength = 100): string {
  const shown = text.length > maxLength ? `${text.slice(0, maxLength)}...` : text;
  if (PLAIN.test(shown)) return shown;
  return shown.replace(UNPRINTABLE, (char) => NAMED_ESCAPES[char] ?? `\\u{${(char.codePointAt(0) ?? 0).toString(16)}}`);
}

export function quote(text: string): string {
  return `"${printable(text)}"`;
}

/** `a, b and 3 more` */
export function listSome(items: readonly string[], most: number): string {
  const shown = items.slice(0, most).join(', ');
  return items.length > most ? `${shown} and ${items.length - most} more` : shown;
}

/** YAML ends a line at a lone carriage return too, and the parser does not. The length stays, and so every offset. */
export function withLineFeeds(yaml: string): string {
  return yaml.replace(/\r(?!\n)/g, '\n');
}
