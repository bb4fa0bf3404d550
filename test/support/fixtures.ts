import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { pod, soundContainer } from './objects.js';

/** A rule's file in test/policy/fixtures. docs/development.md describes it. */
export const fixturesOf = (rule: string) => parse(readFileSync(`test/policy/fixtures/${rule}.yaml`, 'utf8'));

/** A Pod whose one container differs from a sound one by these fields. */
export function podFor({ pod: spec, hook, check, ...fields }: any) {
  const shorthand = {
    ...(hook && { lifecycle: { preStop: { exec: { command: hook } } } }),
    ...(check && { livenessProbe: { exec: { command: check } } }),
  };
  return pod(soundContainer({ ...fields, ...shorthand }), { spec });
}
