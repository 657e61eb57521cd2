/** For each client that holds returns, how to list their decisions. */
const holders = new Set<() => string[]>();

/** Not `process.emitWarning`, which prints on a later tick that an exiting process never has. */
export function warnOfReturns(decisionIds: string[], what: string): void {
  if (decisionIds.length === 0) return;
  const names = decisionIds.map((id) => JSON.stringify(id)).join(', ');
  console.error(`loopgrid-temporal: a tool has returned under decision ${names}, but ${what}`);
}

export function warnOfLostReturns(decisionIds: string[], cause: string): void {
  warnOfReturns(decisionIds, `${cause}. Check what the tool did, and record the outcome.`);
}

function warnAtExit(): void {
  const decisionIds = [...holders].flatMap((listDecisions) => listDecisions());
  warnOfLostReturns(decisionIds, 'the process is exiting before Temporal has confirmed the return');
}

/** Until `unwatchExit`, a process that exits names these decisions. All clients share one listener. */
export function watchExit(listDecisions: () => string[]): void {
  if (holders.size === 0) process.on('exit', warnAtExit);
  holders.add(listDecisions);
}

export function unwatchExit(listDecisions: () => string[]): void {
  holders.delete(listDecisions);
  if (holders.size === 0) process.off('exit', warnAtExit);
}
