import { randomInt } from 'node:crypto';
import { PortClaims } from '../../src/cli/stack/ports.ts';

const claims = new PortClaims();

/**
 * A port for a server that is killed and started again. The system hands out ports from 32768 up, and other tests see
 * the claim, so nothing takes this one while the server is down. Temporal on PostgreSQL also needs ports below 32768.
 */
export async function pickLastingPort() {
  const wanted = randomInt(10_000, 32_768);
  return (await claims.claim(wanted)) === wanted ? wanted : pickLastingPort();
}
