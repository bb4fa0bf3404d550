import { printable } from '../../base/text.js';
import { sleepOf, stopBeforeSleep } from '../pod/hook.js';
import { loadBalancerOf } from '../pod/load-balancers.js';
import type { Container } from '../pod/pod.js';
import { missingPrestopRule } from './missing-prestop.js';
import type { Problem, Rule, Surroundings } from './rule.js';

const DROPS = 'so rollouts drop requests';

export const shortPrestopRule: Rule = {
  id: 'short-prestop',
  summary: 'A sleep too short for the policy or a cloud load balancer, or a hook that stops the server first',
  defaultAction: 'warn',
  scope: 'serving',
  field: 'lifecycle',
  options: {},

  check(container, surroundings) {
    if (!container.preStop) return tooShortForLoadBalancer(container, surroundings);
    const wanted = surroundings.settingsOf(missingPrestopRule).sleepSeconds;
    const takesTraffic = container.ports.length > 0 || container.readinessProbe !== undefined;
    const stop = stopBeforeSleep(container.preStop);
    // A web server's own stop command shows that it takes traffic. A worker may be killed at once.
    if (stop && (takesTraffic || !stop.program.includes('kill'))) {
      const command = printable([stop.program, ...stop.args.slice(0, 9)].join(' '));
      return {
        message: `runs \`${command}\` in preStop before any sleep, while it still gets traffic, ${DROPS}`,
        fix: `start the hook with sleep ${loadBalancerOf(surroundings.pod)?.leastSeconds ?? wanted}`,
      };
    }
    const own = sleepOf(surroundings.asWritten(container).preStop);
    const isShort = takesTraffic && own?.isExact && own.seconds < wanted;
    const tooShort = isShort
      ? {
          message: `sleeps ${own.seconds} s in preStop, less than the policy's ${wanted} s, ${DROPS}`,
          fix: `sleep ${wanted} s`,
        }
      : undefined;
    return tooShortForLoadBalancer(container, surroundings) ?? tooShort;
  },
};

/** Said once, of the main container: a sleep that is added to the others follows its own. */
function tooShortForLoadBalancer(
  container: Container,
  { pod, mainContainer, asWritten }: Surroundings,
): Problem | undefined {
  const balancer = container === mainContainer ? loadBalancerOf(pod) : undefined;
  const sleep = container.preStop ? sleepOf(container.preStop) : { seconds: 0, isExact: true };
  if (!balancer || !sleep?.isExact || sleep.seconds >= balancer.leastSeconds) return undefined;
  const { name, leastSeconds, safeSeconds } = balancer;
  const how = asWritten(container).preStop
    ? `sleep ${leastSeconds} s, and raise terminationGracePeriodSeconds by as much`
    : `set the annotation probeguard/prestop-seconds: "${leastSeconds}"`;
  return {
    message: `sleeps ${sleep.seconds} s in preStop behind ${name}, which keeps sending for longer, ${DROPS}`,
    fix: safeSeconds > leastSeconds ? `${how} (${safeSeconds} for a Network Load Balancer)` : how,
  };
}
