import { temporalProgram } from '../../src/cli/stack/temporal-program.ts';

// Installs Temporal once, if need be, before the test files each start a server of their own.
export default async function setup() {
  process.env.LOOPGRID_TEMPORAL_CLI = await temporalProgram();
}
