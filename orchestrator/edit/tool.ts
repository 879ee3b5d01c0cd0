/** Replaces Pi's `edit` tool. Accepts the same arguments, plus multi-file edits and Codex patches. */
import { generateDiffString, type ToolDefinition, withFileMutationQueue } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import { UserError } from "../system/errors.ts";
import { expandHome } from "../system/paths.ts";
import type { FileChange, FileState } from "./batch.ts";
import { normalizeInput, type Operation, parseOperations } from "./input.ts";
import { resolveRealPath } from "./paths.ts";

export interface EditDetails {
  readonly diff: string;
  readonly firstChangedLine: number | undefined;
}

const EditParameters = Type.Object({
  path: Type.Optional(Type.String()),
  edits: Type.Optional(
    Type.Array(
      Type.Object({
        oldText: Type.String({ description: "Copied exactly from the file, and unique in it" }),
        newText: Type.String(),
        path: Type.Optional(Type.String({ description: "If in another file" })),
      }),
    ),
  ),
  patch: Type.Optional(
    Type.String({
      description:
        "Instead of edits: *** Begin Patch\n*** Update File: a.py\n@@\n context\n-old\n+new\n*** End Patch\nAlso *** Add File:, *** Delete File:, *** Move to:",
    }),
  ),
});

export const editTool: ToolDefinition<typeof EditParameters, EditDetails> = {
  name: "edit",
  label: "edit",
  description:
    "Replace text in one or more files. Edits match the files as they were before the call. All apply or none.",
  promptSnippet: "Replace exact text in files",
  parameters: EditParameters,
  prepareArguments: normalizeInput,
  // A later tool call in the same reply must observe the edit.
  executionMode: "sequential",
  async execute(_id, input, signal, _onUpdate, context) {
    const { planChanges, writeChanges } = await import("./batch.ts");
    try {
      const operations = parseOperations(input);
      const realPaths = new Set(
        operations.flatMap(getOperationPaths).map((path) => resolveRealPath(context.cwd, path)),
      );
      return await runInMutationQueues([...realPaths].sort(), () => {
        signal?.throwIfAborted();
        const changes = planChanges(context.cwd, operations);
        if (changes.length === 0) throw new UserError("The new text is the same as the old.");
        const result = {
          content: [{ type: "text" as const, text: summarizeChanges(changes) }],
          details: buildEditDetails(changes),
        };
        writeChanges(changes);
        return result;
      });
    } catch (error) {
      throw error instanceof UserError ? new UserError(`No file was changed. ${error.message}`) : error;
    }
  },
};

/** Returns the paths that a call would modify, absolute or relative to its cwd. Empty if `input` is invalid. */
export function getEditedPaths(input: unknown): string[] {
  try {
    return parseOperations(normalizeInput(input)).flatMap(getOperationPaths).map(expandHome);
  } catch {
    return [];
  }
}

function getOperationPaths(operation: Operation): string[] {
  return operation.kind === "update" && operation.moveTo ? [operation.path, operation.moveTo] : [operation.path];
}

/** The paths must be sorted: a consistent lock order prevents deadlock between concurrent calls. */
async function runInMutationQueues<T>([path, ...remainingPaths]: readonly string[], action: () => T): Promise<T> {
  return path === undefined ? action() : withFileMutationQueue(path, () => runInMutationQueues(remainingPaths, action));
}

function summarizeChanges(changes: readonly FileChange[]): string {
  const getVerb = ({ before, after }: FileChange): string => (before ? (after ? "Edited" : "Deleted") : "Created");
  return changes.map((change, index) => `${index + 1}. ${getVerb(change)} ${change.path}`).join("\n");
}

function decodeFileState(state: FileState | undefined): string {
  return state?.bytes.toString().replaceAll("\r\n", "\n") ?? "";
}

function buildEditDetails(changes: readonly FileChange[]): EditDetails {
  const diffs = changes.map(({ path, before, after }) => {
    const { diff, firstChangedLine } = generateDiffString(decodeFileState(before), decodeFileState(after));
    return { diff: changes.length > 1 ? `${path}\n${diff}` : diff, firstChangedLine };
  });
  return { diff: diffs.map(({ diff }) => diff).join("\n\n"), firstChangedLine: diffs[0]?.firstChangedLine };
}
