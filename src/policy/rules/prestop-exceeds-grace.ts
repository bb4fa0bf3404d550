import { sleepOf } from '../pod/hook.js';
import type { Rule } from './rule.js';

export const prestopExceedsGraceRule: Rule = {
  id: 'prestop-exceeds-grace',
  summary: "The container's own hook sleeps for the whole grace period",
  defaultAction: 'warn',
  scope: 'serving',
  field: 'lifecycle',
  options: {},

  check({ preStop }, { pod }) {
    const seconds = sleepOf(preStop)?.seconds;
    if (!seconds || seconds < pod.gracePeriodSeconds) return undefined;
    return {
      message: `sleeps ${seconds} s in preStop with a grace period of ${pod.gracePeriodSeconds} s, so it is killed 2 s after SIGTERM`,
      fix: `raise terminationGracePeriodSeconds to ${Math.ceil(seconds)} plus the time it needs to shut down`,
    };
  },
};
