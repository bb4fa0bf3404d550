import type { Edit } from '../patch/fields.js';
import type { Container, Pod } from '../pod/pod.js';
import type { Action } from '../settings/actions.js';

/** What a rule finds. It knows nothing of modes, exemptions or who sent the Pod. */
export interface Problem {
  /** Goes on from `container "app" `: what is wrong, and what will follow from it. */
  message: string;
  fix: string;
  /** The gravest action that this case deserves. */
  atMost?: Action;
  /** Absent where there is no safe patch. */
  patch?: Patch;
}

export interface Patch {
  /** What the container gets, such as "a startup probe". */
  summary: string;
  edits: Edit[];
}

/** What a rule may know beside the container. Earlier patches are already in `pod`. */
export interface Surroundings {
  pod: Pod;
  /** The containers that the Pod's owner wrote. */
  ownContainers: readonly Container[];
  /** The grace period before any sleep of ours, in this pass or an earlier one. */
  originalGraceSeconds: number;
}

export type OptionValue = number | boolean | string;

/** A number is always seconds, from 1 to MAX_SECONDS. */
export interface Option<Value = OptionValue> {
  default: Value;
  description: string;
  choices?: readonly [string, ...string[]];
  /** The Pod annotation that overrides it. */
  annotation?: string;
}

export const MAX_SECONDS = 3600;

export type Options = Record<string, OptionValue>;
export type RuleSettings = { action: Action } & Options;

export interface Rule<Values extends Options = Options> {
  id: string;
  summary: string;
  /** What its patch does, if it has one. */
  patchSummary?: string;
  defaultAction: Action;
  /** `probes` rules also look at native sidecars and run-once Pods; `serving` rules only at regular, lasting ones. */
  scope: 'probes' | 'serving';
  /** The container's field that a report points at. */
  field?: string;
  options: { [Name in keyof Values]: Option<Values[Name]> };
  /** Whether an injected container gets the patch, unreported. By default the rule never sees one. */
  patchesInjected?(container: Container): boolean;
  check(container: Container, surroundings: Surroundings, options: Values): Problem | undefined;
}
