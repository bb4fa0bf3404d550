import jsonPatch from 'fast-json-patch';
import { expect, test } from 'vitest';
import { applyOperations, setField } from '../../src/policy/patch/json-patch.js';

const object = () => ({ map: { key: 1 }, list: [{ key: 1 }], text: 'a', nothing: null });
const KEYS = ['map', 'list', 'text', 'nothing', 'key', 'missing', '0', '5'];
const longer = (paths: string[]) => paths.flatMap((path) => KEYS.map((key) => `${path}/${key}`));

function resultOf(apply: (target: any) => unknown) {
  const target = object();
  try {
    apply(target);
    return target;
  } catch {
    return 'does not apply';
  }
}

test("trying a patch refuses exactly what the library's full validation does", () => {
  const paths = [longer(['']), longer(longer([''])), longer(longer(longer([''])))].flat();
  const operations: any[] = paths.flatMap((path) => [
    { op: 'add', path, value: 2 },
    { op: 'add', path, value: undefined },
    { op: 'remove', path },
  ]);
  const ours = operations.map((one) => resultOf((target) => applyOperations(target, [one])));
  expect(ours).toEqual(operations.map((one) => resultOf((target) => jsonPatch.applyPatch(target, [one], true))));
  expect(new Set(ours.map((result) => typeof result))).toEqual(new Set(['object', 'string']));
});

test.each([
  [['map', 'key'], '/map/key', 2],
  [['list', 0, 'a', 'b'], '/list/0/a', { b: 2 }],
  [['nothing', 'a'], '/nothing', { a: 2 }],
  [['missing', 'a', 'b/c'], '/missing', { a: { 'b/c': 2 } }],
  [['map', 'b/c'], '/map/b~1c', 2],
])('%j is set at its first missing parent', (keys, path, value) => {
  expect(setField(object(), keys, 2)).toEqual({ op: 'add', path, value });
});
