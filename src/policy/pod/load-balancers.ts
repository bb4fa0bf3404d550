import type { Pod } from './pod.js';

/** A cloud load balancer that sends straight to Pods, known by the readiness gate that it gives them. */
export interface LoadBalancer {
  name: string;
  gatePrefix: string;
  /** Users saw requests dropped with a shorter sleep. docs/operations.md has the sources. */
  leastSeconds: number;
  /** Enough for every load balancer with this gate. */
  safeSeconds: number;
}

const LOAD_BALANCERS: readonly LoadBalancer[] = [
  {
    name: "GKE's load balancer",
    gatePrefix: 'cloud.google.com/load-balancer-neg-ready',
    leastSeconds: 120,
    safeSeconds: 120,
  },
  // The gate does not tell an Application from a Network Load Balancer.
  { name: 'an AWS load balancer', gatePrefix: 'target-health.elbv2.k8s.aws/', leastSeconds: 25, safeSeconds: 120 },
];

export function loadBalancerOf({ readinessGates }: Pod): LoadBalancer | undefined {
  return LOAD_BALANCERS.find(({ gatePrefix }) => readinessGates.some((gate) => gate.startsWith(gatePrefix)));
}
