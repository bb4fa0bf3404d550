/** The drill cannot go on. The message names the cause. */
export class DrillError extends Error {
  constructor(
    message: string,
    /** The container whose last log lines would show why. */
    readonly container?: string,
    readonly log: string[] = [],
  ) {
    super(message);
  }
}

export function raise(error: DrillError | undefined): void {
  if (error) throw error;
}
