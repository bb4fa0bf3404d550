import { RequestError } from './request-error.js';

/**
 * Two bytes of JSON can become 60 of heap, so a body within the size limit could still exhaust the memory. The densest
 * part of a real object, `managedFields`, stays below this in 7 MiB.
 */
const MAX_OBJECTS_AND_LISTS = 500_000;

const [QUOTE, BACKSLASH, BRACE, BRACKET] = Buffer.from('"\\{[');

/** Plain JSON.parse, for which `__proto__` is a key like any other. fastify's own parser would fail the call. */
export function parseBody(body: Buffer): unknown {
  if (body.length > MAX_OBJECTS_AND_LISTS && countObjectsAndLists(body) > MAX_OBJECTS_AND_LISTS) {
    throw new RequestError(413, `the body holds more than ${MAX_OBJECTS_AND_LISTS} objects and lists`);
  }
  try {
    return JSON.parse(body.toString());
  } catch {
    // The parser's own message quotes the body.
    throw new RequestError(400, 'the body is not JSON');
  }
}

function countObjectsAndLists(json: Buffer): number {
  let count = 0;
  let isInString = false;
  for (let index = 0; index < json.length; index++) {
    const byte = json[index];
    if (byte === QUOTE) isInString = !isInString;
    else if (isInString) index += byte === BACKSLASH ? 1 : 0;
    else if (byte === BRACE || byte === BRACKET) count++;
  }
  return count;
}
