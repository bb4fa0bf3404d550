import { renderGithub } from './github.js';
import { renderJson } from './json.js';
import { renderJunit } from './junit.js';
import { renderMarkdown } from './markdown.js';
import type { Format, Rendered, Report } from './report.js';
import { renderSarif } from './sarif.js';
import { renderText, type Colors } from './text.js';

export const RENDERERS: Record<Format, (report: Report, colors: Colors) => Rendered> = {
  text: renderText,
  json: renderJson,
  sarif: renderSarif,
  junit: renderJunit,
  github: renderGithub,
  markdown: renderMarkdown,
};
