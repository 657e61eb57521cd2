import { Hono } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { routePath } from 'hono/route';
import { secureHeaders } from 'hono/secure-headers';
import { openApiDocument } from './api/openapi.ts';
import { BODY_BYTES } from './api/requests.ts';
import { answer, authenticate } from './api/route.ts';
import { ROUTES } from './api/routes.ts';
import { Problem, problemOf } from './errors.ts';
import { inboxApp } from './inbox/index.ts';
import { STYLE_SOURCE } from './inbox/style.ts';
import type { Services } from './services.ts';

const READY_MS = 2000;
const NONE = ["'none'"];

/** A client that is cut off while it sends sees a broken pipe instead of the refusal, so the rest is read, within reason. */
async function finishReading({ body, bodyUsed, headers }: Request): Promise<boolean> {
  if (!body) return true;
  if (!(Number(headers.get('content-length') ?? Number.NaN) <= 8 * BODY_BYTES)) return false;
  if (!bodyUsed) await body.pipeTo(new WritableStream()).catch(() => {});
  return true;
}

export function serverApp(services: Services): Hono {
  const app = new Hono();
  const document = openApiDocument(ROUTES);

  app.use(async (c, next) => {
    const startedAt = performance.now();
    await next();
    const durationMs = Math.round(performance.now() - startedAt);
    services.settings.onAnswer?.({ method: c.req.method, route: routePath(c), status: c.res.status, durationMs });
  });
  app.use(
    secureHeaders({
      contentSecurityPolicy: {
        defaultSrc: NONE,
        styleSrc: [STYLE_SOURCE],
        imgSrc: ['data:'],
        formAction: ["'self'"],
        baseUri: NONE,
        frameAncestors: NONE,
      },
      referrerPolicy: 'same-origin',
      xFrameOptions: 'DENY',
      strictTransportSecurity: services.publicUrl.startsWith('https:') && 'max-age=15552000',
    }),
    async (c, next) => {
      await next();
      if (!c.res.headers.has('Cache-Control')) c.res.headers.set('Cache-Control', 'no-store');
      const isReusable = await finishReading(c.req.raw);
      if (!isReusable || services.stopping.aborted) c.res.headers.set('Connection', 'close');
    },
    bodyLimit({
      maxSize: BODY_BYTES,
      onError() {
        throw new Problem('too_large', `The body is over the limit of ${BODY_BYTES / 1024 ** 2} MB`);
      },
    }),
  );

  app.get('/health', (c) => c.json({ status: 'ok' }));
  app.get('/ready', async (c) => {
    const { temporal } = services.decisions.session;
    const deadline = Date.now() + READY_MS;
    const reachesTemporal = await Promise.all([
      temporal.confirmSecret(deadline),
      temporal.call(() => temporal.client.workflowService.getSystemInfo({}), deadline),
    ]).then(Boolean, () => false);
    if (reachesTemporal && !services.stopping.aborted) return c.json({ status: 'ok' });
    throw new Problem('unavailable', reachesTemporal ? 'The server is stopping' : 'Temporal cannot be used');
  });
  app.get('/openapi.json', (c) => c.json(document));

  for (const route of ROUTES) app[route.method](route.path, (c) => answer(route, services, c));
  app.all('/v1/*', (c) => {
    authenticate(services, c);
    throw new Problem('not_found', `There is no ${c.req.method} at this path. /openapi.json lists what there is.`);
  });
  app.route('/', inboxApp(services));

  return app.onError((error, c) => {
    const { code, message, status } = problemOf(error);
    return c.json({ error: { code, message } }, status);
  });
}
