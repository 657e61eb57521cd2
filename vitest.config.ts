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
          exclude: ['test/{interop,browser,recorded}/**'],
        },
      },
      ...['interop', 'browser', 'recorded'].map((name) => ({
        test: { ...timeouts, name, include: [`test/${name}/**/*.test.ts`] },
      })),
    ],
  },
});
