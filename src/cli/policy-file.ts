import { readFile } from 'node:fs/promises';
import { DEFAULT_POLICY, readPolicy, type Policy } from '../policy/index.js';
import { UsageError } from './usage-error.js';

export async function loadPolicy(file: string | undefined): Promise<Policy> {
  if (file === undefined) return DEFAULT_POLICY;
  try {
    return await readPolicy(await readFile(file, 'utf8'));
  } catch (error) {
    throw new UsageError(`policy ${file}: ${(error as Error).message}`);
  }
}
