export interface Answer {
  body: unknown;
  warnings: string[];
}

/** The cluster cannot be reached, or refused a request. */
export class ClusterError extends Error {
  constructor(
    message: string,
    /** The HTTP status, if there was an answer. */
    readonly status?: number,
    readonly answer: Answer = { body: undefined, warnings: [] },
  ) {
    super(message);
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ClusterError {
  return error instanceof ClusterError && statuses.includes(error.status ?? 0);
}
