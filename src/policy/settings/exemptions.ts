import { matchesAny } from '../../base/glob.js';
import type { Container, Pod } from '../pod/pod.js';
import { matchesPod, type Exemption, type Policy } from './policy.js';

/** The policy's exemptions that hold for this Pod today. */
export function exemptionsFor(policy: Policy, pod: Pod, namespace: string, today: string): Exemption[] {
  return policy.exemptions.filter(
    (exemption) => (exemption.until ?? today) >= today && matchesPod(exemption, namespace, pod.labels),
  );
}

export function covers({ rules, containers, images }: Exemption, rule: string, container: Container): boolean {
  return (
    (!rules || rules.includes(rule) || rules.includes('all')) &&
    (!containers || matchesAny(containers, container.name)) &&
    (!images || matchesAny(images, container.image))
  );
}
