/** A wrong call or unreadable input: the message is printed, and the exit code is 2. */
export class UsageError extends Error {}
