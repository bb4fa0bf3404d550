import { hasKeys, isObject, listAt, valueAt, type JsonObject } from '../../base/json.js';

/** The part of a Pod that a patch has a say in, as far as it bears on a repair. */
export interface Touch {
  /** `name` may add a container, or rename one. */
  topic: 'probes' | 'preStop' | 'name' | 'grace' | 'everything';
  /** Absent where it may be any. A JSON patch counts containers, and an earlier patch can reorder them. */
  container?: string;
}

/** What one patch of any sort may change. Without a kind or a name, it may be for any. */
export interface KustomizePatch {
  /** The file that holds it. */
  file: string;
  kind?: string;
  name?: string;
  touches: Touch[];
  renames?: boolean;
}

/** The keys on the way to a field. A list's item is `[name=app]`, as Kustomize writes it, or anything else if unnamed. */
type FieldSteps = string[];

/** For a patch that cannot be read. */
export function unknownPatch(file: string): KustomizePatch {
  return { file, touches: [{ topic: 'everything' }] };
}

/** One document of a patch: a strategic merge, or a list of JSON 6902 operations. A target wins over its own name. */
export function readPatch(content: unknown, target: unknown, file: string): KustomizePatch {
  const own = { kind: valueAt(content, ['kind']), name: valueAt(content, ['metadata', 'name']) };
  const operations = Array.isArray(content) ? content.filter(isObject) : undefined;
  return {
    file,
    ...selectionOf(isObject(target) ? target : own),
    touches: operations?.flatMap(touchesOfOperation) ?? leavesOf(content, []).flatMap((steps) => touchOf(steps) ?? []),
    renames: operations?.some(({ path }) => ['/metadata', '/metadata/name', '/kind'].includes(path as string)),
  };
}

export function readReplacement(replacement: unknown, file: string): KustomizePatch[] {
  return listAt(replacement, 'targets').map((target) => {
    const paths = listAt(target, 'fieldPaths').map((path) => String(path).match(/\[[^\]]*\]|[^.]+/g) ?? []);
    return {
      file,
      ...selectionOf(valueAt(target, ['select'])),
      touches: paths.flatMap((steps) => touchOfWhole(steps) ?? []),
      renames: paths.some((steps) => steps.join('.') === 'metadata.name'),
    };
  });
}

/** A target's kind and name are regular expressions. Only plain ones narrow it here, and no label does. */
function selectionOf(target: unknown): Pick<KustomizePatch, 'kind' | 'name'> {
  const [kind, name] = ['kind', 'name'].map((key) => {
    const value = valueAt(target, [key]);
    return typeof value === 'string' && /^[\w-]+$/.test(value) ? value : undefined;
  });
  return { kind, name };
}

function touchesOfOperation({ op, path, from, value }: JsonObject): Touch[] {
  const stepsOf = (pointer: unknown): FieldSteps => String(pointer).replace(/^\//, '').split('/');
  const steps = stepsOf(path);
  if (op === 'add' && steps.at(-2) === 'containers') return [{ topic: 'name' }];
  if (op === 'add' && steps.at(-2) === 'initContainers')
    return valueAt(value, ['lifecycle']) ? [{ topic: 'preStop' }] : [];
  if (op === 'add' || op === 'replace' || op === 'remove') {
    return leavesOf(value, steps).flatMap((leaf) => touchOf(leaf) ?? []);
  }
  if (op === 'test' && steps.at(-1) === 'name') return [];
  // A test, a copy or a move depends on all that is under its path.
  return [steps, ...(from === undefined ? [] : [stepsOf(from)])].flatMap((one) => touchOfWhole(one) ?? []);
}

function leavesOf(value: unknown, steps: FieldSteps): FieldSteps[] {
  if (typeof value !== 'object' || value === null || !hasKeys(value)) return [steps];
  return Object.entries(value).flatMap(([key, child]) => {
    const name = Array.isArray(value) ? valueAt(child, ['name']) : undefined;
    return leavesOf(child, [...steps, typeof name === 'string' ? `[name=${name}]` : key]);
  });
}

function touchOfWhole(steps: FieldSteps): Touch | undefined {
  const holdsContainers = /^(spec(\/template(\/spec)?)?(\/(init)?containers(\/[^/]*)?)?)?$/i.test(steps.join('/'));
  return holdsContainers ? { topic: 'everything' } : touchOf(steps);
}

function touchOf(steps: FieldSteps): Touch | undefined {
  const [section, field = '', item = '', key = '', hook = 'preStop'] = steps.slice(steps[1] === 'template' ? 2 : 0);
  // Annotations set a rule's numbers, or exempt from it.
  if (section === 'metadata') return /^\[?probeguard/.test(item) ? { topic: 'everything' } : undefined;
  if (section !== 'spec') return undefined;
  if (field === 'terminationGracePeriodSeconds') return { topic: 'grace' };
  if (field === 'restartPolicy') return { topic: 'everything' };
  if (!/^(init)?containers$/i.test(field)) return undefined;
  const topic = topicOf(field, key, hook);
  return topic && { topic, container: /^\[name=([\w-]+)\]$/.exec(item)?.[1] };
}

function topicOf(list: string, key: string, hook: string): Touch['topic'] | undefined {
  if (key === 'name' && list === 'containers') return 'name';
  if (key.endsWith('Probe')) return 'probes';
  if (key === 'lifecycle' && hook !== 'postStart') return 'preStop';
  return key === 'restartPolicy' ? 'everything' : undefined;
}
