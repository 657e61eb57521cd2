// What the saved `dev` folders were recorded with. A guard that differs would not find their decisions.
export const about = {
  type: 'customer_refund',
  agent: { id: 'support-agent' },
  authority: { acting_for: 'Example Store' },
  model: { name: 'scripted' },
  context: { prompt_version: 'support-v1' },
};

export const [allow, hold, block] = ['auto_allowed', 'human_approval_required', 'blocked'].map((decision) => ({
  id: 'refund-policy',
  decision,
}));

const OPEN_STATES = ['open', 'awaiting_review', 'authorized', 'executing', 'uncertain', 'awaiting_outcome'];
export const YEARS = Object.fromEntries(OPEN_STATES.map((state) => [state, '3650 days']));

export const refundOptions = {
  ...about,
  tool: 'refund.order',
  deadlines: YEARS,
  identity: ({ order }) => `order-${order}`,
  policy: ({ amount }) => (amount > 100 ? hold : allow),
};

export const ticket = { scope: 'ticket-77' };
