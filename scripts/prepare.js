// Plain JavaScript, because this runs before tsx is certain to be there.
import { execSync } from 'node:child_process';
import { existsSync } from 'node:fs';

// For `npm install -g` of a git URL, which is what pre-commit runs, npm builds without installing the build's tools.
if (!existsSync('node_modules/tsx')) {
  execSync('npm ci --global=false --include=dev --ignore-scripts --prefer-offline --no-audit', {
    stdio: ['ignore', 2, 2],
  });
}
execSync('npm run --silent build', { stdio: 'inherit' });
