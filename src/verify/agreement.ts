import { BUNDLE_SCHEMA, FILES, MANIFEST } from '../loopgrid/bundle-format.ts';
import { canonicalJson, isJsonObject } from '../loopgrid/canonical.ts';
import { lifecycleOf, TOOL_TYPES } from '../loopgrid/lifecycle.ts';
import type { Signer } from '../loopgrid/proof.ts';
import { CREATION_FIELDS, REPEATED_EVENTS, stepOf, summaryOf } from '../loopgrid/summary.ts';
import type { Payload } from '../loopgrid/wire.ts';
import type { Archive } from './archive.ts';
import type { Events } from './events.ts';
import type { Findings } from './findings.ts';

/** Types whose effect on Core's summary is not known. With one of them present, the summary has more leeway. */
const UNCHARTED = /^(mcp_|replay_|telemetry_|checkpoint_)/;
/** Types that Core's summary need not repeat. */
const OPTIONAL = ['tool_requested', 'tool_result', 'human_adjudicated'];

export function fieldOf(object: unknown, path: string): unknown {
  return path.split('.').reduce((value, key) => (isJsonObject(value) ? value[key] : undefined), object);
}

/** Several values, of which any is right. */
class AnyOf extends Array<unknown> {}

/** The states that the events allow. A verdict that is withheld could be any. */
function possibleStates(events: Events): AnyOf {
  const states = ['auto_allowed', 'human_approval_required', 'blocked', undefined].flatMap((decision) => {
    const isWithheld = (event: Events[0]): boolean => event.privacy_mode === 'full' && !event.disclosed;
    const steps = events.map((event) =>
      isWithheld(event) ? { ...stepOf(event), payload: { decision } } : stepOf(event),
    );
    const { state } = lifecycleOf(steps);
    // Release 0.1.0's embedded ledger let a review that was still due outrank a tool's return, and its bundles say so.
    const beforeReturn = lifecycleOf(steps.filter(({ type }) => !TOOL_TYPES.includes(type))).state;
    return beforeReturn === 'awaiting_human_review' ? [state, beforeReturn] : [state];
  });
  return AnyOf.from(states);
}

/** What `decision.json` may say of the events' payloads. */
function repeatedDetails(events: Events): Payload {
  const summary = summaryOf(events);
  const copied = [...CREATION_FIELDS, 'decision_type', 'service_name'].map((field) => [field, summary[field]]);
  const repeated = Object.entries(REPEATED_EVENTS).map(([field, types]) => {
    const steps = events.map(stepOf).filter(({ type }) => types.includes(type) || UNCHARTED.test(type));
    const mayBeEmpty = steps.every(({ type }) => OPTIONAL.includes(type) || UNCHARTED.test(type));
    return [field, AnyOf.from([...steps.map(({ payload }) => payload), ...(mayBeEmpty ? [null] : [])])];
  });
  const review = events.findLast(
    ({ event_type }) => event_type === 'human_approved' || event_type === 'human_rejected',
  );
  const approval_event = AnyOf.from([summary.approval_event, review?.event_type]);
  return { ...Object.fromEntries([...copied, ...repeated]), approval_event };
}

export interface Evidence {
  events: Events;
  witnesses: number;
  signer: Signer;
  manifest: Payload;
}

/** What each summary file must say, as paths to fields and their values. */
function expectations({ events, witnesses, signer, manifest }: Evidence): Record<string, Payload> {
  const { decision_id, workspace_id, privacy_mode, created_at, event_count, ...summary } = summaryOf(events);
  const ids = { decision_id, workspace_id };
  const key = { 'signer.key_id': signer.keyId, 'signer.algorithm': signer.algorithm };
  const { lifecycle, integrity, evidence_coverage: coverage } = manifest;
  const disclosures = events.filter((event) => event.disclosed).length;
  const withheld = manifest.payloads_included === false;
  const policy = isJsonObject(summary.policy) ? summary.policy : {};
  const details = {
    decision_type: summary.decision_type,
    'policy.id': policy.policy_id,
    'policy.version': policy.version,
    'policy.policy_digest': policy.policy_digest,
    'policy.input_commitment': policy.input_commitment,
  };
  return {
    [FILES.bundle_attestation]: { ...ids, ...key },
    [MANIFEST]: {
      ...ids,
      ...key,
      bundle_schema: BUNDLE_SCHEMA,
      privacy_mode,
      event_count,
      disclosure_count: disclosures,
      'ledger_span.first_seq': events[0].seq,
      'ledger_span.last_seq': events.at(-1)?.seq,
      'ledger_span.witness_count': witnesses,
      ...(disclosures > 0 && { payloads_included: true }),
      ...(!withheld && details),
      ...(!events.some(({ event_type }) => UNCHARTED.test(event_type)) && {
        'lifecycle.state': possibleStates(events),
      }),
    },
    [FILES.decision]: {
      ...ids,
      privacy_mode,
      created_at,
      event_count,
      lifecycle,
      ...(!withheld && repeatedDetails(events)),
    },
    [FILES.lifecycle]: isJsonObject(lifecycle) ? lifecycle : {},
    [FILES.verification]: { ...ids, lifecycle, integrity, coverage },
    [FILES.signer]: { key_id: signer.keyId, algorithm: signer.algorithm },
  };
}

/** The summary files are what people read, so they must say what the signed events say. */
export function checkAgreement(archive: Archive, evidence: Evidence, findings: Findings): void {
  for (const [file, expected] of Object.entries(expectations(evidence))) {
    const found = archive.object(file);
    for (const [path, value] of Object.entries(expected)) {
      const actual = canonicalJson(fieldOf(found, path));
      const allowed = value instanceof AnyOf ? value : [value];
      if (!allowed.some((each) => canonicalJson(each) === actual)) {
        findings.fail('disagreement', file, `its ${path} does not agree with the rest of the bundle`);
      }
    }
  }

  const { manifest, events } = evidence;
  for (const name of Object.values(isJsonObject(manifest.files) ? manifest.files : {})) {
    if (typeof name === 'string' && !archive.has(name)) findings.fail('missing_file', name, 'the manifest lists it');
  }
  if (
    archive.has(FILES.policy) &&
    canonicalJson(archive.object(FILES.policy)) !== canonicalJson(summaryOf(events).policy)
  ) {
    findings.fail('disagreement', FILES.policy, 'it is not the verdict that was signed');
  }
  if (fieldOf(manifest, 'integrity.valid') !== true) {
    findings.fail('ledger_damaged', MANIFEST, "the ledger's own check failed at export, so events may be missing");
  }
}
