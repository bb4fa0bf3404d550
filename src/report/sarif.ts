import { isAbsolute, sep } from 'node:path';
import { pathToFileURL } from 'node:url';
import manifest from '../../package.json' with { type: 'json' };
import { EXPIRY_RULE } from '../audit/expiry.js';
import { RULES } from '../policy/index.js';
import type { WorkloadResult } from '../results/result.js';
import { stringify } from './json.js';
import { sentenceOf, titleOf, type Report } from './report.js';

const LEVELS = { deny: 'error', patch: 'warning', warn: 'warning' };

export function renderSarif({ results, errors, rules: known = [...RULES, EXPIRY_RULE] }: Report): string {
  const rules = known.map(({ id, summary }) => ({ id, shortDescription: { text: summary } }));
  const notifications = [
    ...errors.map((error) => ({ level: 'error', message: messageOf(error.message), locations: [inFile(error)] })),
    ...results.flatMap((result) =>
      result.notices.map((notice) => ({ level: 'note', message: messageOf(`${titleOf(result)}: ${notice.message}`) })),
    ),
  ];
  const run = {
    tool: { driver: { name: 'probeguard', version: manifest.version, rules } },
    invocations: [{ executionSuccessful: errors.length === 0, toolExecutionNotifications: notifications }],
    results: results.flatMap(resultsOf),
  };
  return stringify({ $schema: 'https://json.schemastore.org/sarif-2.1.0.json', version: '2.1.0', runs: [run] });
}

function resultsOf(result: WorkloadResult): object[] {
  const logicalLocations = [{ kind: 'resource', name: result.name, fullyQualifiedName: titleOf(result) }];
  return result.findings.map((finding) => ({
    ruleId: finding.rule,
    level: LEVELS[finding.action],
    message: messageOf(`${titleOf(result)}: ${sentenceOf(finding)}`),
    locations: [{ ...(finding.position && inFile(finding.position)), logicalLocations }],
    properties: { action: finding.action, container: finding.container },
  }));
}

function inFile({ file, line }: { file: string; line?: number }): object {
  const uri = isAbsolute(file) ? pathToFileURL(file).href : file.split(sep).map(encodeURIComponent).join('/');
  return { physicalLocation: { artifactLocation: { uri }, region: line && { startLine: line } } };
}

/** In a SARIF message, brackets make a link and braces a placeholder. */
function messageOf(text: string): { text: string } {
  return { text: text.replace(/[[\]]/g, '\\$&').replace(/[{}]/g, '$&$&') };
}
