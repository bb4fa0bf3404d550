// The two default patches as a Pepr module, with none of probeguard's checks.
import { a, Capability, PeprModule } from 'pepr';

const patches = new Capability({ name: 'patches', description: 'a startup probe and a preStop sleep' });
patches
  .When(a.Pod)
  .IsCreated()
  .Mutate(({ Raw: { spec } }) => {
    for (const container of spec.containers) {
      const { httpGet, timeoutSeconds } = container.livenessProbe;
      container.startupProbe ??= { httpGet, timeoutSeconds, periodSeconds: 2, failureThreshold: 150 };
      container.lifecycle ??= { preStop: { sleep: { seconds: 5 } } };
    }
    spec.terminationGracePeriodSeconds += 5;
  });

const pepr = { uuid: 'bench', onError: 'reject', alwaysIgnore: { namespaces: [] } };
new PeprModule({ description: 'bench', pepr }, [patches], { deferStart: true }).start(8443);
