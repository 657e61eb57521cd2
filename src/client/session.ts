import { Courier } from './courier.ts';
import { Gate } from './gate.ts';
import { type ConnectOptions, Link } from './link.ts';
import { Messenger } from './messenger.ts';
import { Records } from './records.ts';

/** The parts that all of one client's decisions share. */
export interface Session {
  link: Link;
  records: Records;
  gate: Gate;
  messenger: Messenger;
  courier: Courier;
  /** Background work that must end before the connection does. */
  beforeClose: Set<() => Promise<void>>;
}

export function openSession(options: ConnectOptions): Session {
  const link = new Link(options);
  const records = new Records(link);
  const messenger = new Messenger(link, records);
  return {
    link,
    records,
    messenger,
    gate: new Gate(link, records),
    courier: new Courier(messenger),
    beforeClose: new Set(),
  };
}
