import type { V1PodSpec, V1Volume } from '@kubernetes/client-node';
import { valueAt, type JsonObject } from '../../base/json.js';
import { quote } from '../../base/text.js';
import { containersOf } from './template.js';

/** What can change nothing outside the Pod. Every other kind goes, also one that Kubernetes has yet to add. */
const HARMLESS = ['configMap', 'secret', 'downwardAPI', 'projected', 'emptyDir', 'image'];
/** They deliver files, as a Secret does. Other drivers mount disks, buckets or the node's sockets. */
const SECRET_DRIVERS = ['secrets-store.csi.k8s.io', 'secrets-store-gke.csi.k8s.io', 'csi.cert-manager.io'];
/** A folder cannot be mounted over a file. */
const FILE_TYPES = ['File', 'FileOrCreate', 'Socket', 'CharDevice', 'BlockDevice'];
/** What is often mounted from a node with no type given. */
const USUAL_FILE = /^\/etc\/(localtime|timezone|passwd|group|machine-id|os-release)$/;

/** Puts an emptyDir in place of each volume that could change real data, and gives a name for each. */
export function replaceVolumes(spec: V1PodSpec, claimTemplates: readonly JsonObject[]): string[] {
  const claims = claimTemplates.map((claim) => String(valueAt(claim, ['metadata', 'name'])));
  // A StatefulSet's claim takes the place of a volume with its name.
  const volumes = [
    ...(spec.volumes ?? []).filter(({ name }) => !claims.includes(name)),
    ...claims.map((name): V1Volume => ({ name, persistentVolumeClaim: { claimName: name } })),
  ];
  const replaced = new Map(volumes.filter((volume) => realKindOf(volume)).map((volume) => [volume.name, volume]));
  spec.volumes = volumes.map((volume) => (replaced.has(volume.name) ? { name: volume.name, emptyDir: {} } : volume));
  for (const container of containersOf(spec)) {
    delete container.volumeDevices;
    container.volumeMounts = container.volumeMounts
      ?.filter(({ name, mountPath }) => !isFile(replaced.get(name), mountPath))
      .map((mount) => ({ ...mount, mountPropagation: undefined }));
  }
  return [...replaced.values()].map((volume) => `${quote(volume.name)} (${realKindOf(volume) ?? ''})`);
}

function isFile(volume: V1Volume | undefined, mountPath: string): boolean {
  return volume !== undefined && (FILE_TYPES.includes(volume.hostPath?.type ?? '') || USUAL_FILE.test(mountPath));
}

function realKindOf(volume: V1Volume): string | undefined {
  const isSecretStore = volume.csi?.readOnly === true && SECRET_DRIVERS.includes(volume.csi.driver);
  const kinds = Object.keys(volume).filter((key) => key !== 'name' && valueAt(volume, [key]) !== undefined);
  return kinds.find((kind) => !HARMLESS.includes(kind) && !(kind === 'csi' && isSecretStore));
}
