import { compareActions } from '../policy/actions.js';
import type { Finding } from '../policy/rule.js';

export interface Position {
  file: string;
  line: number;
}

/** A finding as plain text, with nothing of the Pod attached. */
export interface Reported extends Pick<Finding, 'rule' | 'action' | 'message' | 'fix'> {
  /** Empty where the finding is about no one container. */
  container: string;
  position?: Position;
}

/** What `check`, `fix` and `audit` say about one workload, and what every output format is made from. */
export interface Verdict {
  kind: string;
  namespace: string;
  name: string;
  position?: Position;
  findings: Reported[];
  notices: string[];
}

export function reported({ rule, action, container, message, fix }: Finding, position?: Position): Reported {
  return { rule, action, container: container.name, message, fix, position };
}

export type Threshold = Finding['action'] | 'never';

export function fails({ action }: Reported, threshold: Threshold): boolean {
  return threshold !== 'never' && compareActions(action, threshold) <= 0;
}
