import { readFile } from 'node:fs/promises';
import { DEFAULT_POLICY, type Policy } from '../policy/settings.js';
import { UsageError } from './usage-error.js';

export async function loadPolicy(file: string | undefined): Promise<Policy> {
  if (file === undefined) return DEFAULT_POLICY;
  // Most runs have no policy file, and need not build the schema.
  const { parsePolicy } = await import('../policy/settings-schema.js');
  try {
    return parsePolicy(await readFile(file, 'utf8'));
  } catch (error) {
    throw new UsageError(`policy ${file}: ${(error as Error).message}`);
  }
}
