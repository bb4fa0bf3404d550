import { readFileSync } from 'node:fs';
import { format, resolveConfig } from 'prettier';
import { RULES } from '../src/policy/rules/index.js';
import { WORKLOAD_KINDS } from '../src/policy/index.js';
import type { Option } from '../src/policy/rules/rule.js';
import { valuesSchema } from './values-schema.js';

/** What the files that follow from the source should hold, by path. A test compares them with what is committed. */
export async function generatedFiles(): Promise<Record<string, string>> {
  const rules = RULES.map((rule) => [
    code(rule.id),
    rule.summary,
    code(rule.defaultAction),
    rule.patchSummary ?? 'none',
  ]);
  const options = RULES.flatMap(({ id, options }) =>
    Object.entries<Option>(options).map(([name, option]) => [
      code(id),
      code(name),
      code(option.default),
      option.description,
    ]),
  );
  return {
    'charts/probeguard/values.schema.json': valuesSchema(),
    'charts/probeguard/templates/_workloads.tpl': workloadsTemplate(),
    'docs/rules.md': await withTable('docs/rules.md', ['Id', 'Finds', 'Default', 'Patch'], rules),
    'docs/settings.md': await withTable('docs/settings.md', ['Rule', 'Setting', 'Default', 'Meaning'], options),
  };
}

function workloadsTemplate(): string {
  const groups = new Map<string, { group: string; version: string; resources: string[] }>();
  for (const { group, version, resource } of WORKLOAD_KINDS) {
    groups.set(group, { group, version, resources: [...(groups.get(group)?.resources ?? []), resource] });
  }
  return [
    '{{/* `npm run generate` writes this from src/policy/pod/kinds.ts. */}}',
    '{{- define "probeguard.workloadResources" -}}',
    ...[...groups.values()].map((group) => `- ${JSON.stringify(group)}`),
    '{{- end -}}\n',
  ].join('\n');
}

async function withTable(filepath: string, heads: string[], rows: string[][]): Promise<string> {
  const table = [heads, heads.map(() => '-'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
  const page = readFileSync(filepath, 'utf8').replace(
    /(<!-- npm run generate -->).*(<!-- end -->)/s,
    (_, start: string, end: string) => `${start}\n\n${table}\n\n${end}`,
  );
  return format(page, { ...(await resolveConfig(filepath)), filepath });
}

function code(value: string | number | boolean): string {
  return `\`${String(value)}\``;
}
