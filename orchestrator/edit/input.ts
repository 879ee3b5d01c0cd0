/** Normalizes the arguments of an `edit` call, and parses them into operations. */
import { UserError } from "../system/errors.ts";
import { type PatchOperation, parsePatch } from "./patch.ts";

export interface Replacement {
  readonly oldText: string;
  readonly newText: string;
}

export interface EditInput {
  path?: string;
  edits?: (Replacement & { path?: string })[];
  patch?: string;
}

export type Operation =
  { readonly kind: "replace"; readonly path: string; readonly edits: readonly Replacement[] } | PatchOperation;

/** The field names of other agents' edit tools. Models often send the names from their training data. */
const FIELD_ALIASES = {
  path: /^(path|file|file_?path|file_?name)$/i,
  oldText: /^(old_?(text|string|str)?|search)$/i,
  newText: /^(new_?(text|string|str)?|replace(ment)?)$/i,
  edits: /^(edits|multi)$/,
  patch: /^(patch|input|diff)$/,
};

/** Converts every accepted argument format to the schema's. Pi's schema validation reports remaining errors. */
export function normalizeInput(rawInput: unknown): EditInput {
  const { path, patch, ...inlineEdit } = extractFields(rawInput);
  const listedEdits = getValuesByAlias(rawInput, FIELD_ALIASES.edits).flatMap(parseIfJson).map(extractFields);
  const edits = inlineEdit.oldText || inlineEdit.newText ? [inlineEdit, ...listedEdits] : listedEdits;
  const input: Record<string, unknown> = {};
  if (path) input.path = path;
  if (edits.length > 0) input.edits = edits;
  if (patch) input.patch = patch;
  return input as EditInput;
}

/** Copies a path alias to `path`, for the tools that take a single file. */
export function normalizePathArgument(rawInput: unknown): unknown {
  const { path } = extractFields(rawInput);
  return path ? { ...(rawInput as object), path } : rawInput;
}

export function parseOperations({ path, edits = [], patch }: EditInput): Operation[] {
  if (patch && edits.length > 0) throw new UserError("Send either edits or patch, not both.");
  if (patch) return parsePatch(patch, path);
  if (edits.length === 0) throw new UserError("Send path and edits: [{oldText, newText}], or a patch.");
  return [...Map.groupBy(edits, (edit) => edit.path || path)].map(([filePath, group]) => {
    if (!filePath) throw new UserError("An edit has no path. Give the file's path.");
    return { kind: "replace", path: filePath, edits: group };
  });
}

function extractFields(rawInput: unknown): Record<string, unknown> {
  const fields = (["path", "oldText", "newText", "patch"] as const).flatMap((name) =>
    getValuesByAlias(rawInput, FIELD_ALIASES[name]).map((value) => [name, value]),
  );
  return Object.fromEntries(fields);
}

function getValuesByAlias(rawInput: unknown, aliasPattern: RegExp): unknown[] {
  return Object.entries(rawInput ?? {}).flatMap(([key, value]) =>
    aliasPattern.test(key) && value !== null ? [value] : [],
  );
}

function parseIfJson(value: unknown): unknown {
  if (typeof value !== "string") return value;
  try {
    return JSON.parse(value.trim() || "[]");
  } catch {
    throw new UserError("edits must be an array of {oldText, newText}, not text.");
  }
}
