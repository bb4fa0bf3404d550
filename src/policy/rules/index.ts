import { hastyLivenessRule } from './hasty-liveness.js';
import { missingPrestopRule } from './missing-prestop.js';
import { missingReadinessProbeRule } from './missing-readiness-probe.js';
import { missingStartupProbeRule } from './missing-startup-probe.js';
import { prestopExceedsGraceRule } from './prestop-exceeds-grace.js';
import type { Rule } from './rule.js';
import { sharedEndpointRule } from './shared-endpoint.js';
import { shellPid1Rule } from './shell-pid1.js';
import { unknownProbePortRule } from './unknown-probe-port.js';

/** Patches apply in this order, and each rule sees the patches of those before it. */
export const RULES: readonly Rule[] = [
  sharedEndpointRule,
  missingStartupProbeRule,
  missingPrestopRule,
  prestopExceedsGraceRule,
  shellPid1Rule,
  hastyLivenessRule,
  unknownProbePortRule,
  missingReadinessProbeRule,
];

export const RULE_IDS: readonly string[] = RULES.map(({ id }) => id);
