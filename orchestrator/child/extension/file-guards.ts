/** Restricts a child's file tools to its workspace, and limits the size of their results. */
import { existsSync } from "node:fs";
import { basename, dirname, isAbsolute, join, normalize } from "node:path";
import { fileURLToPath } from "node:url";
import { resolveRealPath } from "../../edit/paths.ts";
import { getEditedPaths } from "../../edit/tool.ts";
import { isWithin } from "../../system/paths.ts";

export const FILE_TOOLS = ["read", "write", "grep", "ls", "find", "edit"];

/**
 * A small model invents a project root, such as /home/user/app, and keeps using it after errors. An absolute `path` in
 * a nonexistent directory is therefore made relative, starting at its first segment that exists in `cwd`. If no segment
 * exists there, its base name is used.
 */
export function normalizeToolPath(path: string, cwd: string, writable: readonly string[]): string {
  const directoryExists = existsSync(dirname(path) === "/" ? path : dirname(path));
  if (!isAbsolute(path) || directoryExists || [cwd, ...writable].some((directory) => isWithin(directory, path)))
    return path;
  const segments = normalize(path).split("/").filter(Boolean);
  return segments.slice(segments.findIndex((segment) => existsSync(join(cwd, segment)))).join("/");
}

/** Returns an error message for the model if the call accesses a forbidden path. */
export function checkPathAccess(
  tool: string,
  input: Readonly<Record<string, unknown>>,
  cwd: string,
  writable: readonly string[],
): string | undefined {
  const pathArguments = FILE_TOOLS.includes(tool) && typeof input.path === "string" ? [input.path] : [];
  const workspacePath = resolveRealPath(cwd, ".");
  const allowedDirectories = [workspacePath, ...writable.map((path) => resolveRealPath(cwd, path))];
  for (const path of tool === "edit" ? [...pathArguments, ...getEditedPaths(input)] : pathArguments) {
    // Pi also accepts a path with a leading @, and a file URL.
    const variants = [path, path.replace(/^@/, "")].map((variant) =>
      variant.startsWith("file://") ? fileURLToPath(variant) : variant,
    );
    const realPaths = variants.map((variant) => resolveRealPath(cwd, variant));
    if (realPaths.some((realPath) => isWithin(join(workspacePath, ".git"), realPath)))
      return "Leave .git alone. Git is done for you.";
    if (!realPaths.every((realPath) => allowedDirectories.some((directory) => isWithin(directory, realPath)))) {
      return `That path is outside the project. Call ${tool} again with a path from the project's root, such as "${basename(path)}".`;
    }
  }
  return undefined;
}

/** Truncates `text` at a line boundary, and appends the offset from which to continue reading. */
export function truncateFileText(text: string, firstLine: number, maxChars: number): string {
  if (text.length <= maxChars) return text;
  const lines = text.slice(0, maxChars).toWellFormed().split("\n");
  const completeLines = lines.length > 1 ? lines.slice(0, -1) : lines;
  return `${completeLines.join("\n")}\n\n[The file goes on. Read with offset=${firstLine + completeLines.length} for more.]`;
}
