import { listSome, quote } from '../../base/text.js';
import type { Experiment } from '../options.js';
import type { Measurement, Outcome, Reading } from '../outcome.js';
import type { Plan } from '../plan/plan.js';
import { endpointOf, type Subject } from '../plan/subject.js';
import { suggest } from './advice.js';
import { readDependency, whyCutIsVoid } from './dependency.js';
import type { Recording } from './recording.js';
import { readStart } from './start.js';
import { readRequest, readStop } from './stop.js';

const NOT_MEASURED = {
  startSeconds: null,
  startBound: null,
  allowedStartSeconds: null,
  allowedStartSecondsAsWritten: null,
  cutSeconds: null,
  livenessFailedAfterSeconds: null,
  livenessRecoveredAfterSeconds: null,
  sigtermAtSeconds: null,
  stopSeconds: null,
  graceSeconds: null,
  exitCode: null,
  requestStatus: null,
};

/** A container with no probe cannot be killed by one, so the first two experiments pass over it. */
export function subjectsFor(experiment: Experiment, { subjects, options }: Plan): Subject[] {
  if (!options.only.includes(experiment)) return [];
  if (experiment === 'stop') return subjects;
  return subjects.filter(({ probe, written }) => (experiment === 'start' ? probe : written.livenessProbe));
}

/** What a recording shows. */
export function conclude(plan: Plan, recording: Recording): Outcome {
  const { kind, name } = plan.workload;
  const outcome: Outcome = {
    result: { kind, namespace: plan.context.namespace, name, findings: [], notices: [] },
    measurements: [],
    unmeasured: [],
    suggestions: [],
    allowance: plan.basis,
  };
  const measured = new Map<string, Partial<Measurement>>();
  for (const experiment of plan.options.only) {
    const reason = whyVoid(experiment, plan, recording);
    if (reason !== undefined) outcome.unmeasured.push({ experiment, container: '', reason });
    for (const subject of reason === undefined ? subjectsFor(experiment, plan) : []) {
      for (const reading of read(experiment, recording, subject, plan)) {
        measured.set(subject.name, { ...measured.get(subject.name), ...reading.measured });
        add(reading, experiment, subject.name, outcome);
      }
    }
  }
  const measurements = plan.subjects.map((subject) => ({
    container: subject.name,
    endpoint: endpointOf(subject) ?? null,
    ...NOT_MEASURED,
    ...measured.get(subject.name),
  }));
  if (plan.copy.replacedVolumes.length > 0 && measurements.some(({ startSeconds }) => startSeconds !== null)) {
    const message = `a real start may take longer: the copy had an emptyDir for ${listSome(plan.copy.replacedVolumes, 20)}`;
    outcome.result.notices.push({ message });
  }
  return { ...outcome, measurements, suggestions: suggest(measurements, plan) };
}

function whyVoid(experiment: Experiment, plan: Plan, recording: Recording): string | undefined {
  if (subjectsFor(experiment, plan).length === 0)
    return 'there is no liveness probe to measure; --only stop leaves this out';
  return experiment === 'dependency' ? whyCutIsVoid(recording) : undefined;
}

function read(experiment: Experiment, recording: Recording, subject: Subject, plan: Plan): Reading[] {
  if (experiment === 'start') return [readStart(recording, subject, plan)];
  if (experiment === 'dependency') return [readDependency(recording, subject)];
  return [readStop(recording, subject, plan), plan.request?.subject === subject ? readRequest(recording, plan) : {}];
}

function add({ finding, unmeasured, notice }: Reading, experiment: Experiment, container: string, to: Outcome): void {
  const about = (text: string): string => `container ${quote(container)} ${text}`;
  // The gravest action, because each of them fails the gate.
  if (finding) to.result.findings.push({ ...finding, action: 'deny', container, message: about(finding.message) });
  if (unmeasured) to.unmeasured.push({ experiment, container, reason: about(unmeasured) });
  if (notice) to.result.notices.push({ message: about(notice) });
}
