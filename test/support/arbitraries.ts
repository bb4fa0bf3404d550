import fc from 'fast-check';
import { plain } from './objects.js';

export const SEEDED = { seed: 20270630, numRuns: 500 };

const some = <T>(fields: { [K in keyof T]: fc.Arbitrary<T[K]> }) => fc.record(fields, { requiredKeys: [] });
const merged = (...parts: fc.Arbitrary<object>[]) => fc.tuple(...parts).map((objects) => Object.assign({}, ...objects));
const seconds = fc.oneof(
  { arbitrary: fc.integer({ min: 1, max: 9 }), weight: 5 },
  fc.integer({ min: 10, max: 60 }),
  fc.constantFrom(600, 2 ** 31 - 1),
);
const port = fc.constantFrom(80, 8080, 'web', 'undeclared');
const word = fc.constantFrom('check', 'on', '010', '1:30', 'a: b', '# c', "it's", 'one\ntwo\n', '*', '', 'é');

const hookHandler = fc.oneof(
  fc.record({
    httpGet: merged(
      fc.record({ port }),
      some({ path: fc.constantFrom('/a', 'a', '/b?c,d'), future: word, scheme: fc.constantFrom('HTTP', 'HTTPS') }),
      fc.constantFrom({}, {}, {}, { host: 'db' }),
    ),
  }),
  fc.record({ tcpSocket: fc.record({ port }) }),
  fc.record({ exec: fc.record({ command: fc.array(word, { minLength: 1, maxLength: 3 }) }) }),
);
const handler = fc.oneof({ arbitrary: hookHandler, weight: 3 }, fc.constant({ grpc: { port: 9000 } }));
const probe = merged(
  handler,
  some({
    initialDelaySeconds: seconds,
    periodSeconds: seconds,
    timeoutSeconds: fc.constantFrom(1, 5),
    failureThreshold: seconds,
  }),
);
const killingProbe = merged(probe, some({ terminationGracePeriodSeconds: fc.integer({ min: 1, max: 60 }) }));

const killingProbes = fc.oneof(
  { arbitrary: fc.record({ livenessProbe: killingProbe }), weight: 2 },
  some({ livenessProbe: killingProbe, startupProbe: fc.option(killingProbe, { freq: 2 }) }),
);

const container = merged(
  killingProbes,
  some({
    readinessProbe: probe,
    lifecycle: fc.option(some({ preStop: hookHandler, postStart: hookHandler })),
    ports: fc.constant([{ name: 'web', containerPort: 8080 }]),
    args: fc.array(word, { maxLength: 2 }),
    future: word,
  }),
);

const NAMES = ['app', 'web', 'istio-proxy', 'queue-proxy'];

/** Valid Pods, with keys that no Kubernetes has yet and with records copied from elsewhere. */
export const pods = fc
  .record({
    containers: fc.array(container, { minLength: 1, maxLength: NAMES.length }),
    sidecars: fc.array(container, { maxLength: 1 }),
    spec: some({
      terminationGracePeriodSeconds: fc.constantFrom(0, 2, 3, 30, 35, 600),
      restartPolicy: fc.constantFrom('Always', 'Always', 'Never'),
      future: word,
    }),
    metadata: some({
      annotations: some({
        'probeguard/prestop-seconds': fc.constantFrom('1', '3600', 'soon'),
        'probeguard/patched': fc.constantFrom(
          'junk',
          '[{"rule":"missing-prestop","field":"terminationGracePeriodSeconds","old":30,"new":35}]',
          '[{"rule":"x","container":"app","field":"lifecycle.preStop","old":null,"new":{"sleep":{"seconds":5}}},{"rule":"x","field":"terminationGracePeriodSeconds","old":30,"new":35}]',
        ),
      }),
    }),
  })
  .map(({ containers, sidecars, spec, metadata }) =>
    plain({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { name: 'generated', ...metadata },
      spec: {
        containers: containers.map((fields, index) => ({ name: NAMES[index], image: 'i', ...fields })),
        initContainers: sidecars.map((fields) => ({ name: 'side', image: 'i', restartPolicy: 'Always', ...fields })),
        ...spec,
      },
    }),
  );
