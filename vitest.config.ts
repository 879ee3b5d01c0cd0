import { defineConfig } from "vitest/config";

const MINUTE_MS = 60_000;

export default defineConfig({
  test: {
    maxWorkers: "100%",
    projects: [
      {
        test: {
          name: "main",
          include: ["test/**/*.test.ts"],
          exclude: ["test/systemd/**", "test/llama/**", "test/release/**", "test/slurm/**"],
          testTimeout: 2 * MINUTE_MS,
          hookTimeout: 2 * MINUTE_MS,
          expect: { poll: { timeout: MINUTE_MS, interval: 25 } },
        },
      },
      { test: { name: "systemd", include: ["test/systemd/*.test.ts"], testTimeout: 30 * MINUTE_MS } },
      {
        test: {
          name: "slurm",
          include: ["test/slurm/*.test.ts"],
          testTimeout: 5 * MINUTE_MS,
          hookTimeout: 2 * MINUTE_MS,
          expect: { poll: { timeout: MINUTE_MS, interval: 100 } },
        },
      },
      {
        test: {
          name: "release",
          include: ["test/release/*.test.ts"],
          testTimeout: 10 * MINUTE_MS,
          hookTimeout: 10 * MINUTE_MS,
          expect: { poll: { timeout: MINUTE_MS, interval: 25 } },
        },
      },
      { test: { name: "llama", include: ["test/llama/*.test.ts"], testTimeout: 30 * MINUTE_MS } },
    ],
  },
});
