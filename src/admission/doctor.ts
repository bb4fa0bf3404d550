import { listSome, printable } from '../base/text.js';
import type { Mode, Policy } from '../policy/index.js';
import type { Webhook } from './decision.js';

/** A dry-run Pod with this label gets a warning that says who answered. Nothing else shows a fail-open webhook works. */
export const DOCTOR_LABEL = 'probeguard/doctor';

export const REFUSES = 'probeguard refuses ';

export function doctorAnswers(webhook: Webhook, mode: Mode, { ownImages }: Policy): string[] {
  const answer = doctorAnswer(webhook, mode);
  return webhook === 'mutate' ? [answer] : [answer, printable(REFUSES + whoseImages(ownImages), 1000)];
}

function whoseImages(patterns: string[]): string {
  if (patterns.includes('*'))
    return "any image in mode enforce, those of other people's charts too; ownImages narrows that";
  return `${patterns.length > 0 ? `only images that match ${listSome(patterns, 10)}` : 'no image'}, and patches the rest`;
}

export function doctorAnswer(webhook: Webhook, mode: Mode): string {
  return `probeguard answered /${webhook} in mode ${mode}`;
}
