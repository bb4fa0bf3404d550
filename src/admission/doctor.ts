import type { Mode } from '../policy/index.js';
import type { Webhook } from './decision.js';

/** A dry-run Pod with this label gets a warning that says who answered. Nothing else shows a fail-open webhook works. */
export const DOCTOR_LABEL = 'probeguard/doctor';

export function doctorAnswer(webhook: Webhook, mode: Mode): string {
  return `probeguard answered /${webhook} in mode ${mode}`;
}
