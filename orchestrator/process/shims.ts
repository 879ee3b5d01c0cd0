/** Prepends intercepted-commands/ to a PATH, so that `python`, `pip` and `poetry` are redirected to uv. */
import { delimiter } from "node:path";
import { resolvePackagePath } from "../system/paths.ts";

/** Returns `path` with the shim directory as its first entry and no duplicate of it. */
export function prependShims(path: string): string {
  const shimDirectory = resolvePackagePath("intercepted-commands");
  const otherDirectories = path === "" ? [] : path.split(delimiter).filter((directory) => directory !== shimDirectory);
  return [shimDirectory, ...otherDirectories].join(delimiter);
}
