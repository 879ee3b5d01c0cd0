/** Locates Pi's session files. */
import { readdirSync } from "node:fs";
import { join, sep } from "node:path";
import { ignoreMissing } from "./errors.ts";
import { getAgentDirectory } from "./paths.ts";

/** Searches Pi's default session directory, its subdirectories and the user-configured `customDirectories`. */
export function findPiSessionFiles(customDirectories: readonly string[]): string[] {
  const defaultDirectory = join(getAgentDirectory(), "sessions");
  return [...new Set([defaultDirectory, ...listDirectoryPaths(defaultDirectory), ...customDirectories])].flatMap(
    listSessionFiles,
  );
}

export function listSessionFiles(directory: string): string[] {
  return listDirectoryPaths(directory).filter((path) => path.endsWith(".jsonl"));
}

/** Returns the path of each entry in `directory`, or an empty array if it is missing. */
export function listDirectoryPaths(directory: string): string[] {
  const prefix = join(directory, sep);
  return (ignoreMissing(() => readdirSync(directory)) ?? []).map((name) => prefix + name);
}
