import { ApplicationFailure } from '@temporalio/common';
import { Webhook } from 'standardwebhooks';
import { InvalidInputError } from '../decision/errors.ts';
import { type Notice, type NoticeKind, nameNotice } from '../decision/notice.ts';
import { asMarkdownText } from '../decision/values.ts';
import type { Activities } from './types.ts';

const ANSWER_MS = 15_000;
/** By the Standard Webhooks convention, a receiver's way of saying that it wants no more. */
const GONE = 410;

const HEADLINES: Record<NoticeKind, string> = {
  review_wanted: 'Review wanted',
  review_escalated: 'Review escalated',
  review_settled: 'Review settled',
  decision_expired: 'Decision expired',
  execution_uncertain: 'Execution uncertain',
  outcome_overdue: 'Outcome overdue',
};

/** The activity that sends notices to the address in these settings, if they have one. */
export function notifierIn(env: Record<string, string | undefined>): Activities['loopgridNotify'] | undefined {
  const setting = (name: string): string | undefined => env[`LOOPGRID_TEMPORAL_${name}`]?.trim() || undefined;
  const address = setting('NOTIFY_URL');
  if (!address) return undefined;
  const url = webAddress(address, 'LOOPGRID_TEMPORAL_NOTIFY_URL');
  const format = setting('NOTIFY_FORMAT')?.toLowerCase() ?? (url.hostname === 'hooks.slack.com' ? 'slack' : 'json');
  if (format !== 'json' && format !== 'slack')
    throw new InvalidInputError('LOOPGRID_TEMPORAL_NOTIFY_FORMAT must be json or slack');
  // Slack checks no signature: its address is the secret.
  const signer = format === 'slack' && !setting('NOTIFY_SECRET') ? undefined : signerOf(setting('NOTIFY_SECRET'));
  const server = setting('PUBLIC_URL') ?? setting('URL');
  const inbox = server && webAddress(server, 'LOOPGRID_TEMPORAL_PUBLIC_URL').origin;

  return async (notice) => {
    const link = inbox && `${inbox}/decision?${new URLSearchParams({ id: notice.id })}`;
    const { kind, at, ...data } = notice;
    const message =
      format === 'slack'
        ? slackMessage(notice, link)
        : { type: kind, timestamp: at, data: { format: 1, ...data, link } };
    const body = JSON.stringify(message);
    // The same on each attempt, so that a receiver can drop repeats.
    const id = `msg_${notice.runId}_${nameNotice(notice)}`;
    const now = new Date();
    const signature = signer && { 'webhook-signature': signer.sign(id, now, body) };
    await post(url, body, {
      'webhook-id': id,
      'webhook-timestamp': `${Math.floor(now.getTime() / 1000)}`,
      ...signature,
    });
  };
}

function webAddress(address: string, setting: string): URL {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password) return url;
  throw new InvalidInputError(`${setting} must be an http:// or https:// address, with no user name or password in it`);
}

function signerOf(secret = ''): Webhook {
  if (/^(whsec_)?([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$/.test(secret))
    return new Webhook(secret);
  throw new InvalidInputError(
    'LOOPGRID_TEMPORAL_NOTIFY_SECRET must be 24 or more bytes in base64; `echo whsec_$(openssl rand -base64 32)` makes one',
  );
}

/** An agent's words go in code spans with Slack's three control characters escaped, so they mention and link nothing. */
function slackMessage({ kind, summary, tool, type, reviewResult, reviewers, deadline }: Notice, link?: string): object {
  const quote = (text: string): string =>
    asMarkdownText(text).replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
  const isAsking = kind === 'review_wanted' || kind === 'review_escalated';
  const lines = [
    `*${HEADLINES[kind]}${kind === 'review_settled' ? `: ${reviewResult}` : ''}* ${quote(summary ?? tool ?? type)}`,
    reviewers && `Reviewers: ${quote(reviewers.join(', '))}`,
    isAsking && deadline && `Answer by ${deadline.slice(0, 16).replace('T', ' ')} UTC`,
    link && `<${link}|Open in the inbox>`,
  ];
  return { text: lines.filter(Boolean).join('\n'), unfurl_links: false, unfurl_media: false };
}

/** Failures are kept in Temporal's history, so they name neither the address, which can be a secret, nor the answer. */
async function post(url: URL, body: string, headers: Record<string, string>): Promise<void> {
  const response = await fetch(url, {
    method: 'POST',
    body,
    headers: { 'content-type': 'application/json', ...headers },
    redirect: 'manual',
    signal: AbortSignal.timeout(ANSWER_MS),
  }).catch((error) => {
    throw ApplicationFailure.retryable(`The notification receiver did not answer (${error.cause?.code ?? error.name})`);
  });
  await response.body?.cancel();
  if (response.ok) return;
  const message = `The notification receiver answered ${response.status}`;
  throw ApplicationFailure.create({ message, nonRetryable: response.status === GONE });
}
