import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import axe from 'axe-core';
import getPort from 'get-port';
import Provider from 'oidc-provider';
import { chromium } from 'playwright-core';
import { afterAll, beforeAll, expect } from 'vitest';
import which from 'which';
import { useServer } from '../server/support.ts';

const ACCOUNTS = {
  lead: { email: 'lead@example.com', email_verified: true },
  cfo: { email: 'CFO@example.com', email_verified: true, groups: ['finance'] },
  ops: { email: 'ops@example.com', email_verified: true, groups: ['platform'] },
  unverified: { email: 'cfo@example.com', email_verified: false },
  outsider: { email: 'someone@not-example.com', email_verified: true },
};

/** A real OpenID provider on loopback. Its login page is ours, since the package's own loads a font from the web. */
async function startProvider(callbackUrl) {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const provider = new Provider(issuer, {
    clients: [{ client_id: 'inbox', client_secret: 'the-client-secret', redirect_uris: [callbackUrl] }],
    claims: { email: ['email', 'email_verified'], profile: ['groups'] },
    jwks: { keys: [generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ format: 'jwk' })] },
    cookies: { keys: ['the-cookie-key'] },
    features: { devInteractions: { enabled: false } },
    ttl: { Interaction: 600, Session: 600, Grant: 600, AccessToken: 600, IdToken: 600 },
    findAccount: (_context, accountId) => ({ accountId, claims: () => ({ sub: accountId, ...ACCOUNTS[accountId] }) }),
  });
  const answer = provider.callback();
  server.on('request', async (request, response) => {
    if (!request.url.startsWith('/interaction/')) return answer(request, response);
    if (request.method === 'GET')
      return response.setHeader('content-type', 'text/html').end('<form method="post"><input name="account"></form>');
    const accountId = new URLSearchParams(await text(request)).get('account');
    const grant = new provider.Grant({ accountId, clientId: 'inbox' });
    grant.addOIDCScope('openid email profile');
    return provider.interactionFinished(request, response, {
      login: { accountId },
      consent: { grantId: await grant.save() },
    });
  });
  return { issuer, close: () => server.close().closeAllConnections() };
}

export function launchChromium() {
  const names = ['chromium', 'chromium-browser', 'google-chrome'];
  const found = process.env.CHROMIUM_PATH ?? names.map((name) => which.sync(name, { nothrow: true })).find(Boolean);
  if (!found) throw new Error('The browser tests need Chromium: put it on PATH, or set CHROMIUM_PATH');
  return chromium.launch({ executablePath: found, args: ['--disable-gpu', '--disable-quic'] });
}

/** The server with single sign-on, and a browser. Call it after `useStack`. */
export function useInbox(stack) {
  let provider;
  let browser;
  const api = useServer(stack, async () => {
    const port = await getPort();
    provider = await startProvider(`http://127.0.0.1:${port}/sign-in/callback`);
    const client = { issuer: provider.issuer, clientId: 'inbox', clientSecret: 'the-client-secret' };
    const claims = { scope: 'openid email profile', nameClaim: 'email', groupsClaim: 'groups' };
    const roles = { reviewers: ['@example.com'], operators: ['group:platform'] };
    return { port, oidc: { ...client, ...claims, ...roles }, temporalUiUrl: 'http://127.0.0.1:8233' };
  });
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(async () => {
    await browser?.close();
    provider?.close();
  });

  const complaints = [];
  async function open(path = '/') {
    const page = await (await browser.newContext()).newPage();
    page.on('console', (line) => /Content.Security.Policy/i.test(line.text()) && complaints.push(line.text()));
    page.on(
      'request',
      (request) => /^(http:\/\/127\.0\.0\.1:|data:)/.test(request.url()) || complaints.push(request.url()),
    );
    await page.goto(api.url + path);
    return page;
  }
  async function signIn(account, path) {
    const page = await open(path);
    await page.getByRole('link', { name: 'single sign-on' }).click();
    await page.locator('[name=account]').fill(account);
    await page.keyboard.press('Enter');
    await page.waitForURL(`${api.url}/**`);
    return page;
  }
  return { api, open, signIn, complaints, issuer: () => provider.issuer };
}

const SCREENS = {
  wide: { width: 1200, height: 760, colorScheme: 'light' },
  narrow: { width: 375, height: 740, colorScheme: 'light' },
  dark: { width: 1200, height: 760, colorScheme: 'dark' },
};

/** Checks a page for accessibility and for sideways scrolling. With SCREENSHOTS set to a folder, saves it there too. */
export async function expectUsable(page, name) {
  await page.evaluate(axe.source);
  for (const [screen, { colorScheme, ...size }] of Object.entries(SCREENS)) {
    await page.setViewportSize(size);
    await page.emulateMedia({ colorScheme });
    if (process.env.SCREENSHOTS)
      await page.screenshot({
        path: join(process.env.SCREENSHOTS, `${name}-${screen}.png`),
        fullPage: true,
        caret: 'initial',
      });
    const { violations } = await page.evaluate('axe.run({ preload: false })');
    expect(violations.map(({ id, nodes }) => `${name}, ${screen}: ${id} at ${nodes[0].html}`)).toEqual([]);
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBeLessThanOrEqual(size.width);
  }
}
