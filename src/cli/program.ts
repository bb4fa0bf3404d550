import { Command, InvalidArgumentError, Option } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { MODES } from '../policy/index.js';
import { FORMATS } from '../report/report.js';
import type { AuditFlags } from './audit.js';
import type { CheckFlags } from './check.js';
import type { ClusterFlags } from './connect.js';
import type { FixFlags } from './fix.js';
import type { InputFlags } from './inputs.js';
import type { ServeFlags } from './serve.js';

// Each command's code is loaded only when it runs, so `check` never pays for the server or the Kubernetes client.

const DAY_SECONDS = 86_400;

export function createProgram(): Command {
  const program = new Command('probeguard').description(manifest.description).version(manifest.version).exitOverride();
  addFileCommands(program);
  addClusterCommands(program);
  addServe(program);
  return program;
}

function addFileCommands(program: Command): void {
  const fileCommand = (name: string, description: string): Command =>
    program
      .command(name)
      .description(description)
      .argument('<path...>', 'files, folders, or - for standard input')
      .option('--exclude <pattern>', 'leave out the paths that match; may be repeated', collect)
      .option('--policy <file>', 'policy file')
      .option('-n, --namespace <name>', 'namespace of the objects that name none', 'default');

  fileCommand('check', "give manifests and Dockerfiles the webhook's verdict")
    .addOption(new Option('--mode <mode>', "in place of the policy's mode").choices(MODES))
    .addOption(formatOption())
    .addOption(failOnOption())
    .action(async (paths: string[], flags: CheckFlags) => {
      process.exitCode = await (await import('./check.js')).runCheck(paths, flags);
    });
  fileCommand('fix', 'write the patches into manifests, and print the diff')
    .option('--write', 'replace the files')
    .addOption(failOnOption())
    .action(async (paths: string[], flags: FixFlags) => {
      process.exitCode = await (await import('./fix.js')).runFix(paths, flags);
    });
  fileCommand('explain', "draw each container's timelines, as written and as patched").action(
    async (paths: string[], flags: InputFlags) => {
      process.exitCode = await (await import('./explain.js')).runExplain(paths, flags);
    },
  );
}

function addClusterCommands(program: Command): void {
  const clusterCommand = (name: string, description: string): Command =>
    program
      .command(name)
      .description(description)
      .option('--kubeconfig <file>', 'in place of KUBECONFIG and ~/.kube/config')
      .option('--context <name>', 'in place of the current context')
      .option('-n, --namespace <name>', "in place of the context's namespace", namespaceName);

  clusterCommand('audit', 'report on what runs in a cluster, and write nothing')
    .option('-A, --all-namespaces', 'every namespace')
    .option('--policy <file>', 'in place of the installed policy')
    .addOption(formatOption())
    .addOption(failOnOption())
    .action(async (flags: AuditFlags) => {
      process.exitCode = await (await import('./audit.js')).runAudit(flags);
    });
  clusterCommand('doctor', 'see whether the API server reaches the webhook').action(async (flags: ClusterFlags) => {
    process.exitCode = await (await import('./doctor.js')).runDoctor(flags);
  });
}

function addServe(program: Command): void {
  program
    .command('serve')
    .description('run the admission webhook')
    .option('--host <address>', 'address to listen on; empty for all', 'localhost')
    .option('--port <port>', 'HTTPS port, for reviews', integerFrom(0, 65535), 8443)
    .option('--health-port <port>', 'HTTP port, for /livez, /readyz and /metrics', integerFrom(0, 65535), 8080)
    .option('--policy <file>', 'policy file')
    .addOption(new Option('--log-level <level>').choices(['debug', 'info', 'warn', 'error']).default('info'))
    .option('--drain-seconds <seconds>', 'how long to keep serving after SIGTERM', integerFrom(0, 3600), 3)
    .addOption(new Option('--cert-dir <dir>', 'folder with tls.crt and tls.key').conflicts('secret'))
    .optionsGroup('A self-managed certificate, in place of --cert-dir:')
    .option('--secret <name>', 'the Secret to keep it in')
    .option('--service <name>', 'the Service that it is for')
    .option('--namespace <name>', 'the namespace of both')
    .option('--configuration <name>', 'the mutating and the validating configuration that get its caBundle')
    .option('--cert-lifetime-seconds <seconds>', 'its lifetime', integerFrom(60, 3650 * DAY_SECONDS), 365 * DAY_SECONDS)
    .action(async (flags: ServeFlags) => (await import('./serve.js')).runServe(flags));
}

function collect(value: string, earlier: string[] | undefined): string[] {
  return [...(earlier ?? []), value];
}

function formatOption(): Option {
  return new Option('-o, --format <format>', 'output format').choices(FORMATS).default('text');
}

function failOnOption(): Option {
  const description = 'exit with 1 for a finding this grave or graver';
  return new Option('--fail-on <action>', description).choices(['deny', 'patch', 'warn', 'never']).default('deny');
}

/** It goes into the path of a request. */
function namespaceName(text: string): string {
  if (/^[a-z0-9][-a-z0-9]*$/.test(text)) return text;
  throw new InvalidArgumentError('Expected the name of a namespace.');
}

function integerFrom(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Expected a whole number from ${least} to ${most}.`);
  };
}
