// Serves the chat on loopback, with a page to try it in. A real application also signs its customers in, and checks the
// signature of its provider's webhook.
import { readFile } from 'node:fs/promises';
import { serve } from '@hono/node-server';
import { app, decisions } from './app.ts';
import { loadChat } from './chats.ts';

app.get('/', async (c) => c.html(await readFile(new URL('page.html', import.meta.url), 'utf8')));
app.get('/chats/:id', async (c) => {
  const lines = (await loadChat(c.req.param('id'))).map(({ role, content }) => {
    const parts =
      typeof content === 'string' ? [content] : content.map((part) => (part.type === 'text' ? part.text : ''));
    return { role, text: parts.join('') };
  });
  return c.json(lines.filter(({ text }) => text));
});

serve({ fetch: app.fetch, hostname: '127.0.0.1', port: Number(process.env.PORT ?? 3000) }, ({ port }) =>
  console.log(JSON.stringify({ url: `http://127.0.0.1:${port}` })),
);
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => decisions.close().then(() => process.exit()));
