export { bareDecision } from './bare.ts';
export { plainDecision } from './plain.ts';
