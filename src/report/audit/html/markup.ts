import { inert } from '../../report.js';

/** HTML that `html` has made, and so the only thing that it does not escape. */
export class Markup {
  constructor(readonly text: string) {}
}

type Part = Markup | string | number | false | undefined | readonly Part[];

/** A template in which every value is text, unless it is Markup itself. Attributes must be in double quotes. */
export function html(strings: TemplateStringsArray, ...parts: Part[]): Markup {
  return new Markup(
    strings.map((literal, index) => literal.replace(/\s*\n\s*/g, '\n') + render(parts[index])).join(''),
  );
}

function render(part: Part): string {
  if (part instanceof Markup) return part.text;
  if (typeof part === 'object') return part.map(render).join('');
  if (part === undefined || part === false) return '';
  return inert(String(part)).replace(/[&<>"']/g, (char) => `&#${char.charCodeAt(0)};`);
}
