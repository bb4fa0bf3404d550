/** The offset at which each line starts. */
export function lineStartsOf(text: string): Uint32Array {
  const starts = new Uint32Array(countLineFeeds(text) + 1);
  for (let line = 1; line < starts.length; line++) starts[line] = text.indexOf('\n', starts[line - 1]) + 1;
  return starts;
}

/** How many numbers of a rising list are at most `limit`. */
export function countUpTo(sorted: ArrayLike<number>, limit: number): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((sorted[middle] as number) <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function countLineFeeds(text: string): number {
  let count = 0;
  for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1)) count++;
  return count;
}
