/** Resolves the paths of an `edit` call. */
import { lstatSync, readlinkSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { ignoreMissing } from "../system/errors.ts";
import { expandHome } from "../system/paths.ts";

export function resolveAbsolutePath(cwd: string, path: string): string {
  return resolve(cwd, expandHome(path));
}

/** Resolves symbolic links, even if the file does not exist yet, so that all aliases of a file give one path. */
export function resolveRealPath(cwd: string, path: string): string {
  const absolutePath = resolveAbsolutePath(cwd, path);
  const realPath = ignoreMissing(() => realpathSync.native(absolutePath));
  if (realPath !== undefined) return realPath;
  const directory = resolveRealPath(cwd, dirname(absolutePath));
  const isDanglingLink = ignoreMissing(() => lstatSync(absolutePath))?.isSymbolicLink();
  return isDanglingLink
    ? resolveRealPath(directory, readlinkSync(absolutePath))
    : join(directory, basename(absolutePath));
}
