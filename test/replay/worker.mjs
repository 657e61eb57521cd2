// A worker of the given build. Its cache is small or off, so that decisions are evicted and rebuilt all the time.
import { pathToFileURL } from 'node:url';

const [build, cacheSize, notices] = process.argv.slice(2);
const { installRuntime } = await import(pathToFileURL(`${build}/dist/cli/runtime.js`));
const { startWorker } = await import(pathToFileURL(`${build}/dist/worker/index.js`));

installRuntime('ERROR');
const worker = await startWorker({
  notify: notices === 'on' ? async () => {} : undefined,
  tuning: { maxCachedWorkflows: Number(cacheSize), stickyQueueScheduleToStartTimeout: '500ms' },
});
process.on('SIGTERM', () => worker.stop().then(() => process.exit()));
console.log('{}');
