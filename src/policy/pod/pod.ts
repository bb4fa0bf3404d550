import { Fields, type JsonObject, type Path } from '../../base/json.js';
import { readIstioProbers } from './istio.js';
import { readProbeOf, type Probe } from './probe.js';

export interface Hook {
  /** Set for the kubelet's own sleep action. */
  sleepSeconds?: number;
  /** Set for an exec hook. */
  command?: string[];
}

export interface Container {
  /** Its place in the Pod's `containers`. */
  index: number;
  name: string;
  image: string;
  /** A native sidecar: an init container that keeps running. */
  isSidecar: boolean;
  /** Where it is, from the root of the object. */
  path: Path;
  command: string[];
  args: string[];
  ports: { name: string | undefined; number: number }[];
  livenessProbe: Probe | undefined;
  readinessProbe: Probe | undefined;
  startupProbe: Probe | undefined;
  preStop: Hook | undefined;
}

/** One view of a Pod or of any kind's Pod template, with the API server's defaults filled in. */
export interface Pod {
  /** The kind of the object, or for a Pod that of its controller. */
  workloadKind: string;
  /** Where the Pod's `metadata` and `spec` are, from the root of the object. */
  path: Path;
  labels: JsonObject;
  annotations: JsonObject;
  runsOnce: boolean;
  gracePeriodSeconds: number;
  /** Regular containers, then native sidecars. Other init containers can have neither probes nor hooks. */
  containers: Container[];
  /** The probes that Istio replaced, by the path that it gave them. */
  istioProbers: JsonObject;
}

const DEFAULT_GRACE_SECONDS = 30;
/** Each can have eight findings, so this bounds the memory that one Pod takes. No node could run so many. */
const MAX_CONTAINERS = 5000;

export function readPod(template: Fields, workloadKind: string): Pod {
  const spec = template.object('spec') ?? new Fields({});
  const metadata = template.object('metadata');
  const regular = spec.objects('containers', MAX_CONTAINERS);
  const sidecars = spec
    .objects('initContainers', MAX_CONTAINERS)
    .filter((init) => init.string('restartPolicy') === 'Always');
  return {
    workloadKind,
    path: template.path,
    labels: metadata?.object('labels')?.raw ?? {},
    annotations: metadata?.object('annotations')?.raw ?? {},
    runsOnce: (spec.string('restartPolicy') || 'Always') !== 'Always',
    gracePeriodSeconds: spec.integer('terminationGracePeriodSeconds') ?? DEFAULT_GRACE_SECONDS,
    containers: [...regular, ...sidecars].map((container, index) =>
      readContainer(container, index, index >= regular.length),
    ),
    istioProbers: readIstioProbers([...regular, ...sidecars]),
  };
}

function readContainer(container: Fields, index: number, isSidecar: boolean): Container {
  const preStop = container.object('lifecycle')?.object('preStop');
  return {
    index,
    name: container.string('name') ?? '',
    image: container.string('image') ?? '',
    isSidecar,
    path: container.path,
    command: container.strings('command'),
    args: container.strings('args'),
    ports: container.objects('ports').map((port) => ({
      name: port.string('name'),
      number: port.integer('containerPort') ?? 0,
    })),
    livenessProbe: readProbeOf(container, 'livenessProbe'),
    readinessProbe: readProbeOf(container, 'readinessProbe'),
    startupProbe: readProbeOf(container, 'startupProbe'),
    preStop: preStop && readHook(preStop),
  };
}

function readHook(hook: Fields): Hook {
  return { sleepSeconds: hook.object('sleep')?.integer('seconds'), command: hook.object('exec')?.strings('command') };
}

/** A view that patches can be made in. Probes and hooks are replaced whole, so they can be shared. */
export function copyOf(pod: Pod): Pod {
  return { ...pod, containers: pod.containers.map((container) => ({ ...container })) };
}
