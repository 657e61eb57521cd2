import { Runtime, type WorkerOptions } from '@temporalio/worker';
import { openDatabase } from '../../namespace/database.ts';
import { requireDatabaseUrl, temporalSettings } from '../../namespace/environment.ts';
import { Probe } from '../../namespace/probe.ts';
import { PinnedSecret } from '../../namespace/secret.ts';
import { serveEndpoints } from './endpoints.ts';
import { EvidenceWatch } from './evidence-watch.ts';
import { gaugeReader } from './gauges.ts';
import { watchNotices } from './notice-watch.ts';

const PROBE_MS = 2000;

export interface MonitorOptions {
  host: string;
  port: number;
  /** Where Temporal's runtime serves the counters. */
  metricsAddress: string;
  phase(): 'starting' | 'running' | 'stopping';
}

export interface Monitor {
  url: string;
  /** What the worker must be made with. */
  tuning: Partial<WorkerOptions>;
  close(): Promise<void>;
}

/** A worker's health, readiness and metrics, on one port. Core has no say in readiness: the gate works without it. */
export async function startMonitor({ host, port, metricsAddress, phase }: MonitorOptions): Promise<Monitor> {
  const probe = new Probe(temporalSettings({}), PROBE_MS);
  const { metricMeter } = Runtime.instance();
  const evidence = new EvidenceWatch(metricMeter);
  const secret = new PinnedSecret(probe.client, probe.settings.secret);
  const database = await openDatabase(requireDatabaseUrl(probe.settings), {
    client: probe.client,
    keyring: secret.keyring,
    unlock: () => secret.confirm(),
    setsUp: false,
  });
  const gauges = gaugeReader(probe, database, evidence);
  const counters = async (): Promise<string> => (await fetch(`http://${metricsAddress}/metrics`)).text();
  const endpoints = await serveEndpoints({
    host,
    port,
    metrics: async () => (await Promise.all([gauges(), counters()])).join(''),
    async hindrance() {
      if (phase() !== 'running') return `The worker is ${phase()}`;
      return probe.namespace().then(
        () => undefined,
        () => 'Temporal cannot be reached',
      );
    },
  });
  return {
    url: endpoints.url,
    tuning: { interceptors: { activity: [evidence.interceptor, watchNotices(metricMeter)] } },
    async close() {
      endpoints.close();
      await Promise.all([database.close(), probe.close()]);
    },
  };
}
