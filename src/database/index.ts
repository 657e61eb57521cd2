// What a client reads.
export { lookUp } from './actions.ts';
export { findSettled } from './decisions.ts';
export { readEvents } from './events.ts';
export { countDecisions, listDecisions } from './lists.ts';
export { markDelivery, takeDeliveries } from './settlements.ts';
