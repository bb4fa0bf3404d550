import { isObject, type Path } from '../../base/json.js';
import { quote } from '../../base/text.js';
import type { Container, Pod } from '../pod/pod.js';
import { PROBE_FIELDS, TIMING_KEYS } from '../pod/probe.js';
import { isPlaceholder } from '../pod/validity.js';
import type { Notice } from './types.js';

/** Where a spec does not mean what it seems to say. */
export function specNotices(pod: Pod, ownContainers: readonly Container[]): Notice[] {
  const notices = pod.forbiddenPaths.map((path) => ({
    message: `an init container without restartPolicy Always has a ${path.at(-1) ?? ''}, so the API server refuses the Pod`,
    path,
  }));
  for (const container of ownContainers) {
    const add = (path: Path, text: string): number =>
      notices.push({ message: `container ${quote(container.name)} ${text}`, path: [...container.path, ...path] });
    for (const field of PROBE_FIELDS) {
      const type = container[field]?.handler?.type;
      const handler = type && container[field]?.raw[type];
      if (!type || !isObject(handler)) continue;
      const misplaced = Object.keys(handler).filter((key) => TIMING_KEYS.includes(key));
      if (misplaced[0] !== undefined) {
        add(
          [field, type, misplaced[0]],
          `has ${misplaced.join(' and ')} inside ${field}.${type}, where Kubernetes drops or refuses it; move it up one level`,
        );
      }
      if (typeof handler.port === 'string' && isPlaceholder(handler.port)) {
        add(
          [field, type, 'port'],
          `has the placeholder ${quote(handler.port)} as the port of its ${field}; check the file once it is filled in`,
        );
      }
    }
  }
  return notices;
}
