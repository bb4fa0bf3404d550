export const ROUNDS = 5;

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
}

/** Measures each contender in turn, round after round, so that a slow minute of the machine hits them all. */
export async function interleave<Name extends string, Sample>(
  contenders: Record<Name, () => Promise<Sample>>,
  rounds = ROUNDS,
) {
  const names = Object.keys(contenders) as Name[];
  const samples = Object.fromEntries(names.map((name) => [name, [] as Sample[]])) as Record<Name, Sample[]>;
  for (let round = 0; round < rounds; round++) {
    for (const name of round % 2 === 0 ? names : names.toReversed()) samples[name].push(await contenders[name]());
  }
  return samples;
}

type Target = { atLeast: number } | { atMost: number };

const show = (value: number) => (value >= 1000 ? Math.round(value).toString() : value.toPrecision(3));

export function report(measure: string, ours: number, theirs: number, target?: Target) {
  const ratio = ours / theirs;
  const comparison = `${measure}: ${show(ours)} against ${show(theirs)} = ${ratio.toFixed(2)}x`;
  if (!target) return console.log(comparison);
  const [isMet, goal] =
    'atLeast' in target
      ? [ratio >= target.atLeast, `>= ${target.atLeast}`]
      : [ratio <= target.atMost, `<= ${target.atMost}`];
  console.log(`${comparison} (${goal}: ${isMet ? 'met' : 'MISSED'})`);
}
