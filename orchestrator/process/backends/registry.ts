/** Maps each value of the `launcher` setting to its backend. */
import { UserError } from "../../system/errors.ts";
import type { ResourceLimits } from "../limits.ts";
import type { Backend } from "./backend.ts";
import { LocalBackend } from "./local.ts";
import { FALLBACK_DRIVER, PLAIN_DRIVER } from "./plain.ts";
import { SlurmBackend } from "./slurm/backend.ts";
import { cleanUpSlurmRun, type SlurmOptions } from "./slurm/config.ts";
import { openSystemdDriver, stopSlices } from "./systemd.ts";

/** `auto` selects systemd if a user manager is running, and plain processes otherwise. */
export type BackendKind = "auto" | Backend["kind"];

export interface BackendOptions {
  readonly runTag: string;
  readonly limits: ResourceLimits;
  readonly slurm: SlurmOptions | undefined;
}

interface BackendFactory {
  readonly isRemote: boolean;
  open(options: BackendOptions): Promise<Backend>;
}

const BACKEND_FACTORIES: Readonly<Record<BackendKind, BackendFactory>> = {
  process: {
    isRemote: false,
    open: async ({ runTag, limits }) => new LocalBackend(PLAIN_DRIVER, runTag, limits),
  },
  auto: {
    isRemote: false,
    open: async ({ runTag, limits }) => {
      const driver = await openSystemdDriver(runTag, limits);
      return new LocalBackend("unavailableReason" in driver ? FALLBACK_DRIVER : driver, runTag, limits);
    },
  },
  systemd: {
    isRemote: false,
    open: async ({ runTag, limits }) => {
      const driver = await openSystemdDriver(runTag, limits);
      if (!("unavailableReason" in driver)) return new LocalBackend(driver, runTag, limits);
      throw new UserError(
        `The launcher is "systemd", but no systemd user manager is available (${driver.unavailableReason}). ` +
          "Run `loginctl enable-linger`, or use --launcher process.",
      );
    },
  },
  slurm: {
    isRemote: true,
    open: async ({ runTag, limits, slurm = { options: [], sharedPaths: [] } }) =>
      new SlurmBackend(runTag, limits, slurm),
  },
};

export function openBackend(kind: BackendKind, options: BackendOptions): Promise<Backend> {
  return BACKEND_FACTORIES[kind].open(options);
}

/** Whether children run on other machines. */
export function isRemoteBackend(kind: BackendKind): boolean {
  return BACKEND_FACTORIES[kind].isRemote;
}

/** Removes the units and jobs of an earlier run, whichever backend it used. */
export async function cleanUpBackends(runTag: string): Promise<void> {
  await Promise.all([cleanUpSlurmRun(runTag), stopSlices(runTag)]);
}
