import { type Dialect, PostgresDialect } from 'kysely';
import pg from 'pg';

/** Under the eight seconds that a workflow waits, so that it hears the cause. */
const ANSWER_MS = 5000;

export function openPostgres(url: string): Dialect {
  const pool = new pg.Pool({
    connectionString: url,
    application_name: 'loopgrid-temporal',
    connectionTimeoutMillis: ANSWER_MS,
    query_timeout: ANSWER_MS,
    keepAlive: true,
    allowExitOnIdle: true,
  });
  // A connection that breaks says so as an event too, which would end the process. Its next query reports the fault.
  const ignore = (): void => {};
  pool.on('error', ignore).on('connect', (client) => {
    client.on('error', ignore);
    // A worker that is paused inside a transaction must not keep its action locked.
    client.query(`set idle_in_transaction_session_timeout = ${ANSWER_MS}`).catch(ignore);
  });
  return new PostgresDialect({
    pool: {
      end: () => pool.end(),
      async connect() {
        const client = await pool.connect();
        let isInDoubt = false;
        const query = (text: string, values: unknown[]): Promise<unknown> =>
          (isInDoubt ? Promise.reject(new Error('Query read timeout')) : client.query(text, values)).catch((error) => {
            isInDoubt ||= !(error instanceof pg.DatabaseError);
            throw error;
          });
        // After a timeout the connection may still be inside its transaction, so it is closed and not reused.
        return { query, release: () => client.release(isInDoubt) } as never;
      },
    },
  });
}
