import type { Report } from './report.js';

export function renderJson({ results, errors }: Report): string {
  return stringify({
    findings: results.flatMap(({ kind, namespace, name, origin, findings }) =>
      findings.map(({ rule, action, container, message, fix, position }) => {
        const { file = null, line = null } = position ?? {};
        return { rule, action, kind, namespace, name, container, message, fix, file, line, origin };
      }),
    ),
    notices: results.flatMap(({ kind, namespace, name, origin, notices, position: whole }) =>
      notices.map(({ message, position = whole }) => {
        const { file = null, line = null } = position ?? {};
        return { kind, namespace, name, message, file, line, origin };
      }),
    ),
    errors: errors.map(({ message, file, line = null }) => ({ message, file, line })),
  });
}

/** JSON.stringify leaves the upper control characters as they are, and terminals act on those too. */
export function stringify(value: unknown): string {
  const escape = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return `${JSON.stringify(value, null, 2).replace(/[\u007f-\u009f\u2028\u2029]/g, escape)}\n`;
}
