import { Client, Connection } from '@temporalio/client';
import type { TemporalSettings } from './environment.ts';

const TASK_KINDS = { workflow: 1, activity: 2 } as const;

/** Looks at Temporal without changing anything. It never retries, so an answer is the present state. */
export class Probe {
  readonly client: Client;

  constructor(
    readonly settings: TemporalSettings,
    private readonly timeoutMs: number,
  ) {
    const connection = Connection.lazy({
      ...settings.connection,
      interceptors: [],
      channelArgs: { 'grpc.max_reconnect_backoff_ms': 1000 },
    });
    this.client = new Client({ connection, namespace: settings.namespace });
  }

  ask<T>(question: (client: Client) => Promise<T>): Promise<T> {
    return this.client.withDeadline(Date.now() + this.timeoutMs, () => question(this.client));
  }

  namespace(): ReturnType<Client['workflowService']['describeNamespace']> {
    return this.ask(({ workflowService }) => workflowService.describeNamespace({ namespace: this.settings.namespace }));
  }

  taskQueue(kind: keyof typeof TASK_KINDS): ReturnType<Client['workflowService']['describeTaskQueue']> {
    const { namespace, taskQueue: name } = this.settings;
    const request = { namespace, taskQueue: { name }, taskQueueType: TASK_KINDS[kind], reportStats: true };
    return this.ask(({ workflowService }) => workflowService.describeTaskQueue(request));
  }

  close(): Promise<void> {
    return this.client.connection.close();
  }
}
