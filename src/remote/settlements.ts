import { type Delivery, type DeliveryName, LONG_POLL_MS, type Settlements } from '../decision/settlements.ts';
import type { ServerConnection } from './server.ts';

/** Settlements, long-polled through the server. */
export class RemoteSettlements implements Settlements {
  constructor(private readonly server: ServerConnection) {}

  async take(consumer: string, most: number, signal: AbortSignal): Promise<Delivery[]> {
    const options = { waitMs: LONG_POLL_MS, signal };
    return (await this.server.post<{ deliveries: Delivery[] }>('/v1/settlements/take', { consumer, most }, options))
      .deliveries;
  }

  async mark(consumer: string, delivery: DeliveryName, deferMs?: number): Promise<void> {
    await this.server.post('/v1/settlements/mark', { consumer, ...delivery, deferMs });
  }
}
