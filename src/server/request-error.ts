/** A call that gets no verdict. The message is ours, so it is safe to send and to log. */
export class RequestError extends Error {
  constructor(
    readonly statusCode: 400 | 413 | 429,
    message: string,
  ) {
    super(message);
  }
}
