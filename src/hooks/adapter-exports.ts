// What every framework's entry point offers besides its own guardTool, observeTool and recordModel.
export { currentGrant, type RunOptions, withRun } from './agent-run.ts';
export type { ObserveOptions } from './observer.ts';
export { EditedCallError, isReply, type Reply } from './reply.ts';
export type { GuardToolOptions, OutsideLoop } from './tool-guard.ts';
