import { defineConfig } from 'vitest/config';

const timeouts = { testTimeout: 90_000, hookTimeout: 600_000 };

export default defineConfig({
  test: {
    maxWorkers: 2,
    globalSetup: 'test/support/global-setup.ts',
    projects: [
      {
        test: {
          ...timeouts,
          name: 'main',
          include: ['test/**/*.test.ts'],
          exclude: ['test/{interop,browser,recorded,packaging,production}/**'],
        },
      },
      {
        // The adapters' shared suite again, with the agent on `loopgrid-temporal/remote`.
        test: {
          ...timeouts,
          name: 'remote',
          include: ['test/hooks/{guard,observe}.test.ts'],
          env: { TEST_TRANSPORT: 'remote' },
        },
      },
      ...['interop', 'browser', 'recorded', 'packaging', 'production'].map((name) => ({
        test: { ...timeouts, name, include: [`test/${name}/**/*.test.ts`] },
      })),
    ],
  },
});
