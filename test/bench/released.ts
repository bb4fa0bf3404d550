import { execSync } from 'node:child_process';
import { existsSync, mkdirSync } from 'node:fs';
import { homedir } from 'node:os';

export const RELEASE = '930e59f';

/** The first release's executable, built once from this repository's history. */
export function releasedExecutable(): string {
  const folder = `${process.env.XDG_CACHE_HOME ?? `${homedir()}/.cache`}/probeguard-lab/release-${RELEASE}`;
  const executable = `${folder}/dist/probeguard.cjs`;
  if (!existsSync(executable)) {
    mkdirSync(folder, { recursive: true });
    execSync('tar -x', { cwd: folder, input: execSync(`git archive ${RELEASE}`, { maxBuffer: 2 ** 28 }) });
    execSync('npm ci --ignore-scripts && npm run build', { cwd: folder });
  }
  return executable;
}
