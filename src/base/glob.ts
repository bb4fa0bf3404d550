interface Glob {
  first: string;
  middle: string[];
  /** Absent for a pattern with no star. */
  last: string | undefined;
}

/** Patterns come from the policy and the command line, so there are few, and each is matched many times. */
const globs = new Map<string, Glob>();

/** `*` matches any text. No regular expression: the text is a tenant's, and several stars would backtrack. */
export function matchesGlob(pattern: string, text: string): boolean {
  const { first, middle, last } = globs.get(pattern) ?? compile(pattern);
  if (last === undefined) return pattern === text;
  if (!text.startsWith(first)) return false;
  let position = first.length;
  for (const part of middle) {
    const found = text.indexOf(part, position);
    if (found < 0) return false;
    position = found + part.length;
  }
  return text.length - last.length >= position && text.endsWith(last);
}

function compile(pattern: string): Glob {
  const [first = '', ...middle] = pattern.split('*');
  const glob = { first, last: middle.pop(), middle };
  globs.set(pattern, glob);
  return glob;
}

export function matchesAny(patterns: readonly string[], text: string): boolean {
  return patterns.some((pattern) => matchesGlob(pattern, text));
}
