/** The health endpoints of a framework, as its documentation gives them. */
export interface Framework {
  name: string;
  liveness: string;
  readiness: string;
  /** Runs every check, those of dependencies too. */
  aggregate?: string;
  /** Whether anybody's server may have these paths, so that one of them alone does not show the framework. */
  isGeneric?: boolean;
  /** What turns the two endpoints on. */
  setting?: string;
  source: string;
}

/** The longest paths first: one is matched by its end, so that a context path may stand before it. */
export const FRAMEWORKS: readonly Framework[] = [
  {
    name: 'Spring Boot',
    aggregate: '/actuator/health',
    liveness: '/actuator/health/liveness',
    readiness: '/actuator/health/readiness',
    setting: 'management.endpoint.health.probes.enabled=true',
    source: 'https://github.com/spring-projects/spring-boot/commit/03739e3097ddf9423c9b4ab6212ab9d011c4fe4f',
  },
  {
    name: 'Quarkus',
    aggregate: '/q/health',
    liveness: '/q/health/live',
    readiness: '/q/health/ready',
    source: 'https://quarkus.io/guides/smallrye-health',
  },
  {
    name: 'MicroProfile',
    aggregate: '/health',
    liveness: '/health/live',
    readiness: '/health/ready',
    isGeneric: true,
    source: 'https://docs.wildfly.org/wildfly-proposals/microprofile/WFLY-12228_upgrade_microprofile-health_2.0.1.html',
  },
  {
    name: 'Micronaut',
    aggregate: '/health',
    liveness: '/health/liveness',
    readiness: '/health/readiness',
    isGeneric: true,
    source:
      'https://github.com/micronaut-projects/micronaut-core/blob/1177fd8eba0716794d99ab1ecb91a2efc0ed971b/src/main/docs/guide/management/providedEndpoints/healthEndpoint.adoc',
  },
  {
    name: 'Aspire',
    aggregate: '/health',
    liveness: '/alive',
    readiness: '/health',
    isGeneric: true,
    source: 'https://aspire.dev/fundamentals/health-checks',
  },
  {
    name: 'Prometheus',
    liveness: '/-/healthy',
    readiness: '/-/ready',
    source:
      'https://github.com/prometheus/prometheus/blob/2afbe5631c7593e21615e7c70eb7c797721066e2/docs/management_api.md',
  },
  {
    name: 'Kubernetes components',
    liveness: '/livez',
    readiness: '/readyz',
    isGeneric: true,
    source: 'https://kubernetes.io/docs/reference/using-api/health-checks/',
  },
];

export interface DependentEndpoint {
  framework: Framework;
  role: 'aggregate' | 'readiness';
  /** What stands before the framework's own path. */
  prefix: string;
}

/** What a liveness path is, if a framework means it to fail with a dependency. Readiness's path can show the framework. */
export function dependentEndpoint(livenessPath: string, readinessPath = ''): DependentEndpoint | undefined {
  const [path, other] = [bare(livenessPath), bare(readinessPath)];
  for (const framework of FRAMEWORKS) {
    const { aggregate, liveness, readiness, isGeneric } = framework;
    const role =
      aggregate && path.endsWith(aggregate) ? 'aggregate' : path.endsWith(readiness) ? 'readiness' : undefined;
    if (!role) continue;
    const prefix = path.slice(0, -(framework[role] ?? '').length);
    const isShown = other !== path && [liveness, readiness].some((own) => other === prefix + own);
    if (role === 'readiness' || !isGeneric || isShown) return { framework, role, prefix };
  }
  return undefined;
}

function bare(path: string): string {
  const withoutQuery = path.includes('?') ? path.slice(0, path.indexOf('?')) : path;
  return withoutQuery.endsWith('/') ? withoutQuery.slice(0, -1) : withoutQuery;
}
