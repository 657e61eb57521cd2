import type { Database } from '../../database/database.ts';
import { countDecisions } from '../../database/lists.ts';
import { countFailing, readUpkeep } from '../../database/upkeep.ts';
import type { ParsedFilter } from '../../decision/lists.ts';
import type { Probe } from '../../namespace/probe.ts';
import type { EvidenceWatch } from './evidence-watch.ts';

type Gauge = [name: string, help: string, value: number];

/** However often it is scraped, a worker asks Temporal and the database no more often than this. */
const REUSE_MS = 5000;

const COUNTS: [name: string, help: string, filter: ParsedFilter][] = [
  ['reviews_waiting', 'Decisions that are waiting for a review', { state: 'awaiting_review' }],
  ['executions_uncertain', 'Granted actions with no reported return or outcome', { state: 'uncertain' }],
  [
    'decisions_stuck',
    'Decisions that were terminated, keep failing, or whose evidence an outage holds up',
    { attention: 'stuck' },
  ],
];

async function askForGauges(probe: Probe, database: Database): Promise<Gauge[]> {
  const counts = COUNTS.map(async ([name, help, filter]): Promise<Gauge[]> => {
    const count = await database.readWhenReady((queries) => countDecisions(queries, filter));
    return [[name, help, count]];
  });
  const upkeep = database.read(
    async (queries): Promise<Gauge[]> => [
      ['decisions_failing', 'Decisions whose workflow task keeps failing', await countFailing(queries)],
      ['database_ready', 'Whether the database allows grants', Number((await readUpkeep(queries)).state === 'ready')],
    ],
  );
  const queue = probe.taskQueue('activity').then(({ stats }): Gauge[] => [
    [
      'activities_queued',
      'Activities that no worker has had room for yet',
      Number(stats?.approximateBacklogCount ?? 0),
    ],
    [
      'activities_queued_age_seconds',
      'How long the oldest has waited',
      Number(stats?.approximateBacklogAge?.seconds ?? 0),
    ],
  ]);
  // A figure that cannot be had is left out, since an old one or a zero would look like good news.
  return (await Promise.allSettled([...counts, upkeep, queue])).flatMap((answer) =>
    answer.status === 'fulfilled' ? answer.value : [],
  );
}

/** Gives the gauges in Prometheus's text format. They are worked out when scraped, and cost nothing otherwise. */
export function gaugeReader(probe: Probe, database: Database, evidence: EvidenceWatch): () => Promise<string> {
  let asked: { gauges: Promise<Gauge[]>; at: number } | undefined;
  return async () => {
    if (!asked || Date.now() - asked.at > REUSE_MS) asked = { gauges: askForGauges(probe, database), at: Date.now() };
    const { decisions, ageSeconds } = evidence.backlog();
    const gauges: Gauge[] = [
      ['evidence_backlog_decisions', 'Decisions whose evidence this worker has not been able to write yet', decisions],
      ['evidence_backlog_age_seconds', 'The age of the oldest unwritten event among them', ageSeconds],
      ...(await asked.gauges),
    ];
    return gauges
      .map(
        ([name, help, value]) =>
          `# HELP loopgrid_${name} ${help}\n# TYPE loopgrid_${name} gauge\nloopgrid_${name} ${value}\n`,
      )
      .join('');
  };
}
