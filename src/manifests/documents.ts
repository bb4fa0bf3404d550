import { Composer, isMap, isScalar, Lexer, LineCounter, Parser, type CST, type Document, type Node } from 'yaml';
import { withLineFeeds } from '../base/text.js';
import { InputError } from './input-error.js';
import type { Source } from './sources.js';
import { ValueError, ValueReader } from './values.js';

export interface YamlDocument {
  root: Node | null;
  value: unknown;
  /** The nodes that an alias points at. */
  shared: ReadonlySet<Node>;
  lineAt(offset: number): number;
}

export const UNRENDERED =
  'this is an unrendered template; render it first, as in: helm template . | probeguard check -';

const MAX_OPEN_LEVELS = 200;

/** One document at a time, so that a large file's syntax trees are never all in memory. JSON is YAML too. */
export function* readDocuments(source: Source): Generator<YamlDocument> {
  const lines = new LineCounter();
  const lineAt = (offset: number): number => Math.max(1, lines.linePos(offset).line);
  const parser = new Parser(lines.addNewLine);
  const composer = new Composer({ schema: 'failsafe', uniqueKeys: false, merge: false });
  try {
    for (const document of composer.compose(tokensOf(source.text, parser, lines))) yield convert(document, lineAt);
  } catch (error) {
    if (!(error instanceof ValueError)) throw error;
    const templateAt = templateActionNear(source.text, error.offset);
    if (templateAt !== undefined) throw new InputError(UNRENDERED, source.file, lineAt(templateAt));
    throw new InputError(error.message, source.file, lineAt(error.offset));
  }
}

/** The parser's own loop, with a limit on nesting: its later stages recurse. */
function* tokensOf(text: string, parser: Parser, lines: LineCounter): Generator<CST.Token> {
  lines.addNewLine(0);
  for (const lexeme of new Lexer().lex(withLineFeeds(text))) {
    yield* parser.next(lexeme);
    if (parser.stack.length > MAX_OPEN_LEVELS) {
      throw new ValueError(`nested deeper than the limit of ${MAX_OPEN_LEVELS} levels`, parser.offset);
    }
  }
  yield* parser.end();
}

function convert(document: Document.Parsed, lineAt: YamlDocument['lineAt']): YamlDocument {
  const [error] = document.errors;
  if (error) throw new ValueError(`broken YAML: ${error.message}`, error.pos[0]);
  const keys = isMap(document.contents) ? document.contents.items.map(({ key }) => key) : [];
  const [, secondKind] = keys.filter((key) => isScalar(key) && key.value === 'kind');
  // The second object's keys would erase the first, and it would pass unchecked.
  if (secondKind) throw new ValueError('a second kind in one document: a --- is missing above', secondKind.range[0]);
  const reader = new ValueReader();
  return { root: document.contents, value: reader.read(document.contents), shared: reader.shared, lineAt };
}

/** Where a template action such as `{{ .Values.name }}` explains a fault: on its line, or alone on one before it. */
function templateActionNear(text: string, offset: number): number | undefined {
  const lineStart = text.lastIndexOf('\n', offset - 1) + 1;
  const nextBreak = text.indexOf('\n', offset);
  const lineEnd = nextBreak < 0 ? text.length : nextBreak;
  const documentStart = Math.max(0, text.lastIndexOf('\n---', offset));
  const alone = text.slice(documentStart, lineEnd).search(/^[ \t\uFEFF]*\{\{/m);
  if (alone >= 0) return documentStart + alone;
  return text.slice(lineStart, lineEnd).includes('{{') ? offset : undefined;
}
