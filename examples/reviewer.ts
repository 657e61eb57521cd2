// Stands in for a person, who would use the inbox. An agent's token cannot review, so this connects as a trusted application.
import { connect } from 'loopgrid-temporal';

export async function approve(decisionId: string): Promise<void> {
  const trusted = await connect();
  await trusted.get(decisionId).review({ reviewer: 'lead@example.com', approved: true });
  console.log(`Approved ${decisionId}`);
  await trusted.close();
}
