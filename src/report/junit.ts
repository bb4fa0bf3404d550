import { fails, type Reported, type Threshold, type Verdict } from '../admission/verdict.js';
import type { InputError } from '../manifests/input-error.js';
import { inert, sentenceOf, titleOf, type Report } from './report.js';

/** One test case for each workload. It fails exactly when the exit code says so. */
export function renderJunit({ verdicts, errors, failOn }: Report): string {
  const failures = verdicts.filter(({ findings }) => findings.some((finding) => fails(finding, failOn))).length;
  const counts = `tests="${verdicts.length + errors.length}" failures="${failures}" errors="${errors.length}"`;
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    `<testsuites name="probeguard" ${counts}>`,
    `  <testsuite name="probeguard" ${counts}>`,
    ...verdicts.flatMap((verdict) => verdictCase(verdict, failOn)),
    ...errors.flatMap(errorCase),
    '  </testsuite>',
    '</testsuites>\n',
  ].join('\n');
}

function verdictCase(verdict: Verdict, failOn: Threshold): string[] {
  const failing = verdict.findings.filter((finding) => fails(finding, failOn));
  const rest = [...verdict.findings.filter((finding) => !fails(finding, failOn)).map(describe), ...verdict.notices];
  const rules = [...new Set(failing.map(({ rule }) => rule))].join(', ');
  return testCase(verdict.position?.file ?? verdict.namespace, titleOf(verdict), [
    ...(failing.length > 0 ? [`<failure message="${rules}">${lines(failing.map(describe))}</failure>`] : []),
    ...(rest.length > 0 ? [`<system-out>${lines(rest)}</system-out>`] : []),
  ]);
}

function errorCase(error: InputError): string[] {
  return testCase(error.file, error.file, [`<error message="${escape(error.describe())}"/>`]);
}

function testCase(classname: string, name: string, children: string[]): string[] {
  const start = `    <testcase classname="${escape(classname)}" name="${escape(name)}">`;
  return [start, ...children.map((child) => `      ${child}`), '    </testcase>'];
}

function describe(finding: Reported): string {
  const { position, action, rule } = finding;
  return `${position ? `${position.file}:${position.line}: ` : ''}${action} ${rule}: ${sentenceOf(finding)}`;
}

function lines(texts: string[]): string {
  return texts.map(escape).join('\n');
}

function escape(text: string): string {
  return inert(text).replace(/[<>&"]/g, (char) => `&#${char.charCodeAt(0)};`);
}
