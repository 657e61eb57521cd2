export { decision, decisionLate } from './decision.ts';
export { decisionLookup } from './lookup.ts';
export { decisionNotice } from './notices.ts';
export { loopgridWriterLease } from './writer-lease.ts';
