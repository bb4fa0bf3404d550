/** Gravest first. */
export const ACTIONS = ['deny', 'patch', 'warn', 'disabled'] as const;
export type Action = (typeof ACTIONS)[number];

export const MODES = ['enforce', 'patch', 'warn', 'disabled'] as const;
export type Mode = (typeof MODES)[number];

export const MODE_LABEL = 'probeguard/mode';

export function isMode(value: unknown): value is Mode {
  return MODES.includes(value as Mode);
}

/** Sorts the gravest action first. */
export function compareActions(a: Action, b: Action): number {
  return ACTIONS.indexOf(a) - ACTIONS.indexOf(b);
}

export function milder(a: Action, b: Action): Action {
  return compareActions(a, b) < 0 ? b : a;
}

export function ceilingOf(mode: Mode): Action {
  return mode === 'enforce' ? 'deny' : mode;
}
