/** Plans all changes of an `edit` call in memory, then writes all of them or none. */
import { isUtf8 } from "node:buffer";
import { accessSync, constants, lstatSync, mkdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { dirname } from "node:path";
import writeFileAtomic from "write-file-atomic";
import type { Splice } from "../syntax/merge.ts";
import { getErrorMessage, ignoreMissing, UserError } from "../system/errors.ts";
import { Document } from "./document.ts";
import type { Operation, Replacement } from "./input.ts";
import { planHunkSplices, planReplacementSplices } from "./match.ts";
import { resolveAbsolutePath, resolveRealPath } from "./paths.ts";

export interface FileState {
  readonly bytes: Buffer;
  readonly mode?: number;
}

/** An undefined state means that the file does not exist. */
export interface FileChange {
  /** The path from the tool call, unresolved. */
  readonly path: string;
  readonly realPath: string;
  readonly before: FileState | undefined;
  after: FileState | undefined;
}

/** Replacements that the caller has already located in the file. */
interface SpliceOperation {
  readonly kind: "splice";
  readonly path: string;
  readonly splices: Splice[];
}

const MAX_FILE_MIB = 16;

/** Writes nothing. Throws one error that covers all failed operations, so that one retry can correct them all. */
export function planChanges(cwd: string, operations: readonly (Operation | SpliceOperation)[]): FileChange[] {
  const changes = new Map<string, FileChange>();
  const loadFile = (path: string): FileChange =>
    changes.getOrInsertComputed(resolveRealPath(cwd, path), (realPath) => {
      const before = readFileState(path, realPath);
      return { path, realPath, before, after: before };
    });
  const errorMessages = operations.flatMap((operation) => {
    try {
      planOperation(cwd, operation, loadFile);
      return [];
    } catch (error) {
      return [getErrorMessage(error)];
    }
  });
  if (errorMessages.length > 0) throw new UserError(errorMessages.join("\n\n"));
  return [...changes.values()].filter(({ before, after }) =>
    before && after ? !before.bytes.equals(after.bytes) || before.mode !== after.mode : before !== after,
  );
}

/** Replaces each file atomically, and rolls back on error. Deletions run last, so that a crash loses no content. */
export function writeChanges(changes: readonly FileChange[]): void {
  const rollbackSteps: (() => void)[] = [];
  try {
    for (const { realPath, before, after } of changes.toSorted((a, b) => Number(!a.after) - Number(!b.after))) {
      const createdDirectory = mkdirSync(dirname(realPath), { recursive: true });
      if (createdDirectory) rollbackSteps.push(() => rmSync(createdDirectory, { recursive: true }));
      writeFileState(realPath, after);
      rollbackSteps.push(() => writeFileState(realPath, before));
    }
  } catch (error) {
    for (const rollBack of rollbackSteps.reverse()) rollBack();
    throw new UserError(`Could not write: ${getErrorMessage(error)}`);
  }
}

function planOperation(
  cwd: string,
  operation: Operation | SpliceOperation,
  loadFile: (path: string) => FileChange,
): void {
  const file = loadFile(operation.path);
  switch (operation.kind) {
    case "add":
      planFileCreation(file, { bytes: Buffer.from(operation.text) });
      return;
    case "delete":
      planFileRemoval(cwd, operation.path, file);
      return;
    case "replace":
      if (operation.edits.every(isCreation)) file.after ??= { bytes: Buffer.alloc(0) };
      planFileRewrite(file, (document) => planReplacementSplices(document, operation.edits));
      return;
    case "splice":
      planFileRewrite(file, () => operation.splices);
      return;
    case "update": {
      if (operation.hunks.length > 0) planFileRewrite(file, (document) => planHunkSplices(document, operation.hunks));
      const target = operation.moveTo === undefined ? file : loadFile(operation.moveTo);
      if (target !== file) planFileCreation(target, planFileRemoval(cwd, operation.path, file));
    }
  }
}

function isCreation({ oldText }: Replacement): boolean {
  return oldText === "";
}

function planFileCreation(file: FileChange, state: FileState): void {
  if (file.after) throw new UserError(`${file.path} already exists. Update it, or delete it earlier in the patch.`);
  file.after = { mode: file.before?.mode, ...state };
}

function planFileRemoval(cwd: string, path: string, file: FileChange): FileState {
  const state = requireFileState(file);
  if (ignoreMissing(() => lstatSync(resolveAbsolutePath(cwd, path)))?.isSymbolicLink()) {
    throw new UserError(`${path} is a symbolic link. Delete or move it with bash.`);
  }
  file.after = undefined;
  return state;
}

function planFileRewrite(file: FileChange, planSplices: (document: Document) => Splice[]): void {
  const { bytes, mode } = requireFileState(file);
  if (!isUtf8(bytes))
    throw new UserError(`${file.path} is not UTF-8, so an edit would damage it. Change it with bash.`);
  const document = new Document(file.path, bytes.toString());
  file.after = { bytes: Buffer.from(document.applySplices(planSplices(document))), mode };
}

function requireFileState({ path, after }: FileChange): FileState {
  if (!after) throw new UserError(`${path} does not exist. Check the path.`);
  return after;
}

function readFileState(path: string, realPath: string): FileState | undefined {
  const stats = ignoreMissing(() => statSync(realPath));
  if (!stats) return undefined;
  if (!stats.isFile()) throw new UserError(`${path} is not a file. Name a file.`);
  if (stats.size > MAX_FILE_MIB * 2 ** 20) throw new UserError(`${path} is over ${MAX_FILE_MIB} MiB. Use bash.`);
  // Replacing a file needs no permission on it, so a read-only one has to be refused here.
  accessSync(realPath, constants.W_OK);
  return { bytes: readFileSync(realPath), mode: stats.mode };
}

function writeFileState(realPath: string, state: FileState | undefined): void {
  if (state) writeFileAtomic.sync(realPath, state.bytes, { mode: state.mode, fsync: false });
  else rmSync(realPath);
}
