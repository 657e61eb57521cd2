import { randomInt } from 'node:crypto';
import getPort from 'get-port';

function* drawPorts() {
  for (;;) yield randomInt(10_000, 32_768);
}

/**
 * A free port for a server that is killed and started again. The system hands out ports from 32768 up, so nothing gets
 * this one by chance while the server is down. Temporal on PostgreSQL also stores its ports as 16-bit signed numbers.
 */
export const pickLastingPort = () => getPort({ port: drawPorts(), host: '127.0.0.1' });
