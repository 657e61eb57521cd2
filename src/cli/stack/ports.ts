import { createSocket, type Socket } from 'node:dgram';
import { once } from 'node:events';
import getPort from 'get-port';

const MOST_TRIES = 20;

/**
 * Picks the ports of one stack. A port still looks free until its server has started, so another stack could pick it
 * too. Each stack therefore holds the UDP port of the same number: only one process can, and its death frees it.
 */
export class PortClaims {
  private readonly sockets: Socket[] = [];

  /** The usual port if it is free and no other stack has claimed it, or else any such port. */
  async claim(usual?: number): Promise<number> {
    for (let tries = 1; ; tries++) {
      const port = await getPort({ port: tries === 1 ? usual : undefined });
      const socket = createSocket('udp4').unref();
      try {
        await once(socket.bind(port, '127.0.0.1'), 'listening');
        this.sockets.push(socket);
        return port;
      } catch (cause) {
        socket.close();
        if (tries === MOST_TRIES) throw new Error(`No free port was found (${(cause as Error).message})`, { cause });
      }
    }
  }

  release(): void {
    for (const socket of this.sockets.splice(0)) socket.close();
  }
}
