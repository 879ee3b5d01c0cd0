// Caches large downloads and build outputs for tests and benchmarks in the user's cache directory.
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { acquireLock } from "../../orchestrator/system/lock.ts";

const CACHE_DIRECTORY = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "pi-swarm");

/** Returns the directory of cache entry `name`. Calls `populate(directory)` to create a missing or incomplete entry. */
export async function ensureCacheEntry(name, populate) {
  const directory = join(CACHE_DIRECTORY, name);
  const markerPath = `${directory}.complete`;
  mkdirSync(CACHE_DIRECTORY, { recursive: true });
  const releaseLock = await acquireLock(`${directory}.tickets`);
  try {
    if (existsSync(markerPath) && existsSync(directory)) return directory;
    console.error(`Preparing ${directory}. Later runs reuse this cache entry.`);
    for (const path of [markerPath, directory]) rmSync(path, { recursive: true, force: true });
    await populate(directory);
    writeFileSync(markerPath, "");
    return directory;
  } finally {
    releaseLock();
  }
}
