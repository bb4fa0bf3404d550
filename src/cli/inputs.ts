import { dayOf } from '../base/dates.js';
import { InputError } from '../manifests/input-error.js';
import { readSources, STDIN, type Source } from '../manifests/sources.js';
import type { Context, Mode } from '../policy/index.js';
import { plural } from '../report/report.js';
import { tell } from './output.js';
import { loadPolicy } from './policy-file.js';

const NOTHING_PIPED = 'found no workload, and no other Kubernetes object, in standard input';

export interface InputFlags {
  policy?: string;
  namespace: string;
  mode?: Mode;
  exclude?: string[];
}

export interface Tally {
  workloads: number;
  /** Kubernetes objects of any kind. */
  objects: number;
}

export async function contextFrom(flags: InputFlags): Promise<Context> {
  const policy = await loadPolicy(flags.policy);
  return { policy, mode: flags.mode ?? policy.mode, namespace: flags.namespace, today: dayOf(new Date()) };
}

/** Gives each file to `use`, and tells of those that fail. `isTrouble` is what exit code 2 stands for. */
export async function forEachSource(
  paths: string[],
  { exclude = [] }: InputFlags,
  use: (source: Source) => Tally | Promise<Tally>,
): Promise<{ errors: InputError[]; isTrouble: boolean }> {
  const errors: InputError[] = [];
  const total: Tally = { workloads: 0, objects: 0 };
  for await (const source of readSources(paths, exclude, () => process.stdin)) {
    try {
      if (source instanceof InputError) throw source;
      const { workloads, objects } = await use(source);
      // That is what a failed `helm template` leaves in a pipe, and other paths must not hide it.
      if (source.file === STDIN && objects === 0) throw new InputError(NOTHING_PIPED, STDIN);
      total.workloads += workloads;
      total.objects += objects;
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      errors.push(error);
      tell(error.describe());
    }
  }
  if (total.workloads === 0 && errors.length === 0) {
    tell(`found no workload: the input holds ${plural(total.objects, 'Kubernetes object')}`);
  }
  return { errors, isTrouble: errors.length > 0 || total.workloads + total.objects === 0 };
}
