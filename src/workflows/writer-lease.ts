import { ApplicationFailure, condition, continueAsNew, defineUpdate, setHandler } from '@temporalio/workflow';
import { LEASE_HELD, LEASE_UPDATE, type LeaseRequest } from '../activities/types.ts';

const leaseUpdate = defineUpdate<boolean, [LeaseRequest]>(LEASE_UPDATE);

const GRANTS_PER_RUN = 200;

interface Lease {
  holder: string;
  until: number;
}

/** Names the one worker that may write to a Core whose database cannot take two writers. */
export async function loopgridWriterLease(lease: Lease = { holder: '', until: 0 }): Promise<never> {
  let grants = 0;
  const isFreeFor = (holder: string): boolean => holder === lease.holder || Date.now() >= lease.until;
  setHandler(
    leaseUpdate,
    ({ holder, durationMs }) => {
      grants++;
      if (!isFreeFor(holder)) return false;
      Object.assign(lease, { holder, until: Date.now() + durationMs });
      return true;
    },
    {
      validator: ({ holder }) => {
        if (!isFreeFor(holder)) throw ApplicationFailure.nonRetryable('Another worker is the writer', LEASE_HELD);
      },
    },
  );
  await condition(() => grants >= GRANTS_PER_RUN);
  return await continueAsNew<typeof loopgridWriterLease>(lease);
}
