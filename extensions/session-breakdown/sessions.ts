/** Finds the session files of Pi and of swarm children. Scans only files that changed since they were cached. */
import { mkdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { hasErrorCode, ignoreMissing } from "../../orchestrator/system/errors.ts";
import { expandHome, getStateDirectory } from "../../orchestrator/system/paths.ts";
import {
  findPiSessionFiles,
  listDirectoryPaths,
  listSessionFiles,
} from "../../orchestrator/system/pi-session-files.ts";
import { type SessionUsage, scanSession } from "./scan.ts";

export interface LoadedSessions {
  readonly sessions: readonly SessionUsage[];
  readonly unreadablePaths: readonly string[];
}

/** Keyed by file path. `stamp` is the file's size and mtime at the time of the scan. */
type SessionUsageCache = Record<string, { readonly stamp: string; readonly usage: SessionUsage | null }>;

/** `directories` are the user's configured session directories, which are searched in addition to Pi's default. */
export async function loadSessions(
  directories: readonly string[],
  sinceMs: number,
  signal?: AbortSignal,
): Promise<LoadedSessions> {
  const cacheFile = resolve(process.env.XDG_CACHE_HOME || expandHome("~/.cache"), "pi-swarm/session-usage-1.json");
  const previousCache = readCache(cacheFile);
  const cache: SessionUsageCache = {};
  const sessions: SessionUsage[] = [];
  const unreadablePaths: string[] = [];
  let hasChanged = false;
  for (const [path, checkout] of findSessionFiles(directories)) {
    signal?.throwIfAborted();
    try {
      const stats = statSync(path);
      if (!stats.isFile() || stats.mtimeMs < sinceMs) continue;
      const stamp = `${stats.size} ${stats.mtimeMs}`;
      const cacheEntry =
        previousCache[path]?.stamp === stamp ? previousCache[path] : { stamp, usage: await scanSession(path) };
      hasChanged ||= cacheEntry !== previousCache[path];
      cache[path] = cacheEntry;
      if (cacheEntry.usage) sessions.push({ ...cacheEntry.usage, cwd: checkout ?? cacheEntry.usage.cwd });
    } catch (error) {
      if (!hasErrorCode(error, "ENOENT")) unreadablePaths.push(path);
    }
  }
  if (hasChanged) writeCache(cacheFile, cache);
  return { sessions, unreadablePaths };
}

/** Maps each session file to its checkout if it is a swarm child's, whose own `cwd` is a temporary workspace. */
function findSessionFiles(directories: readonly string[]): Map<string, string | undefined> {
  const files = new Map<string, string | undefined>(findPiSessionFiles(directories).map((path) => [path, undefined]));
  for (const repositoryDirectory of listDirectoryPaths(getStateDirectory())) {
    const checkout = ignoreMissing(() => readFileSync(join(repositoryDirectory, "checkout"), "utf8").trim());
    // The `lanes` directory contains the workspaces, whose files belong to the project.
    const runDirectories = listDirectoryPaths(repositoryDirectory).filter(
      (directory) => directory !== join(repositoryDirectory, "lanes"),
    );
    for (const path of runDirectories.flatMap((directory) => listSessionFiles(join(directory, "sessions"))))
      files.set(path, checkout);
  }
  return files;
}

function readCache(file: string): SessionUsageCache {
  try {
    return JSON.parse(readFileSync(file, "utf8")) ?? {};
  } catch {
    return {};
  }
}

function writeCache(file: string, cache: SessionUsageCache): void {
  try {
    mkdirSync(dirname(file), { recursive: true });
    writeFileAtomic.sync(file, JSON.stringify(cache), { mode: 0o600, fsync: false });
  } catch {
    // The cache is optional: without it the next call rescans the files and returns the same result.
  }
}
