/** Launches plain processes. The kernel enforces no limit, so `LocalResourceGroup` enforces the memory limit. */
import type { LocalDriver } from "./local.ts";

const START_USER_MANAGER_FIX =
  "Kernel-enforced limits require a systemd user manager. On a machine with systemd, `loginctl enable-linger` starts one.";

export const PLAIN_DRIVER: LocalDriver = {
  kind: "process",
  description: "as plain processes",
  enforcedLimits: { memory: false, cpu: false },
  limitEnforcementFix: undefined,
  cleanupCommand: [],
  createResourceController: async () => ({
    getCommandPrefix: () => [],
    listPids: () => [],
    readOomKillCount: () => 0,
    close: async () => {},
  }),
  close: async () => {},
};

/** Used when the `launcher` setting is `auto` and systemd is unavailable. */
export const FALLBACK_DRIVER: LocalDriver = {
  ...PLAIN_DRIVER,
  limitEnforcementFix: process.platform === "linux" ? START_USER_MANAGER_FIX : undefined,
};
