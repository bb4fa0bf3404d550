import type { V1Pod } from '@kubernetes/client-node';
import { FAILURES_TO_UNREADY } from './probes.js';
import { containersOf, type Template } from './template.js';

export const HELPER = 'probeguard-drill';

const FIRST_CONTROL_PORT = 19777;
const RESOURCES = { cpu: '50m', memory: '32Mi' };

/**
 * Adds the container that cuts the Pod's network. Its own readiness probe is the control: if that fails during the
 * cut, the kubelet was cut off too. It comes last, because injectors take the first container for the application.
 */
export function withHelper({ metadata, spec }: Template, image: string): Template {
  const taken = containersOf(spec).flatMap(({ ports }) => ports?.map(({ containerPort }) => containerPort) ?? []);
  let port = FIRST_CONTROL_PORT;
  while (taken.includes(port)) port++;
  const helper = {
    name: HELPER,
    image,
    imagePullPolicy: 'IfNotPresent',
    // It serves an empty folder.
    command: ['sh', '-c', `trap exit TERM; httpd -f -p ${port} -h /empty & wait $!`],
    readinessProbe: { tcpSocket: { port }, periodSeconds: 1, failureThreshold: FAILURES_TO_UNREADY },
    // A quota refuses a container without them.
    resources: { requests: RESOURCES, limits: RESOURCES },
    volumeMounts: [{ name: HELPER, mountPath: '/empty', readOnly: true }],
    securityContext: {
      runAsUser: 0,
      runAsNonRoot: false,
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'], add: ['NET_ADMIN'] },
      seccompProfile: { type: 'RuntimeDefault' },
    },
  };
  const volumes = [...(spec.volumes ?? []), { name: HELPER, emptyDir: {} }];
  return { metadata, spec: { ...spec, containers: [...spec.containers, helper], volumes } };
}

/**
 * Routes all that would leave the Pod into its loopback device, which also stalls open connections. The kubelet
 * probes from the gateway's address or the node's, so those two keep their routes. The last line checks the cut
 * by asking for a route, and sends nothing.
 */
const CUT = `set -e
cut() {
  family=$1; elsewhere=$2; shift 2
  gateways=$(ip $family route | awk '$1 == "default" && $2 == "via" { print $3 }')
  for address in $(printf '%s\\n' $gateways "$@" | sort -u); do
    ip $family rule add pref 1 to $address lookup main
  done
  ip $family route add default dev lo table 77
  ip $family rule add pref 2 lookup 77
  if ip $family route get $elsewhere 2>/dev/null | head -n 1 | grep -qv 'dev lo'; then echo "a route out is left" >&2; exit 1; fi
}`;

export function cutCommand(pod: V1Pod): string[] {
  const nodes = (pod.status?.hostIPs ?? [{ ip: pod.status?.hostIP ?? '' }]).map(({ ip }) => ip);
  const calls = familiesOf(pod).map((family) => {
    const addresses = nodes.filter((ip) => /^[\da-f:.]+$/i.test(ip) && familyOf(ip) === family);
    return ['cut', family, family === '-6' ? '2001:db8::1' : '192.0.2.1', ...addresses].join(' ');
  });
  return ['sh', '-c', [CUT, ...calls].join('\n')];
}

export function healCommand(pod: V1Pod): string[] {
  return [
    'sh',
    '-c',
    ['code=0', ...familiesOf(pod).map((one) => `ip ${one} rule del pref 2 || code=1`), 'exit $code'].join('\n'),
  ];
}

function familiesOf({ status }: V1Pod): string[] {
  return (status?.podIPs ?? [{ ip: status?.podIP ?? '' }]).map(({ ip }) => familyOf(ip));
}

function familyOf(ip: string): string {
  return ip.includes(':') ? '-6' : '-4';
}
