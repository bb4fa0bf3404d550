// The commands that use the network. They are a bundle of their own, so that `check` never reads their libraries.
import type { AuditFlags } from './audit.js';
import type { ClusterFlags } from './connect.js';
import type { ServeFlags } from './serve.js';

export const audit = async (flags: AuditFlags): Promise<number> => (await import('./audit.js')).runAudit(flags);

export const doctor = async (flags: ClusterFlags): Promise<number> => (await import('./doctor.js')).runDoctor(flags);

export const serve = async (flags: ServeFlags): Promise<never> => (await import('./serve.js')).runServe(flags);
