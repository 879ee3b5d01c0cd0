/** Reads, validates and updates user-edited JSON files. Errors name the file and the line or key. */
import { mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { isDeepStrictEqual } from "node:util";
import {
  applyEdits,
  createScanner,
  type Edit,
  type JSONPath,
  modify,
  type ParseError,
  parse,
  printParseErrorCode,
} from "jsonc-parser";
import writeFileAtomic from "write-file-atomic";
import type { z } from "zod";
import { UserError } from "./errors.ts";
import { withLock } from "./lock.ts";
import { readText } from "./text-file.ts";

type JsonObject = Record<string, unknown>;

/** Accepts comments, trailing commas and a BOM. A missing or empty file is parsed as `{}`. */
export function readJsonFile<T>(file: string, schema: z.ZodType<T>): T {
  return validateJson(file, schema, parseJsonObject(file, readText(file)));
}

/**
 * Calls `mutate` on the parsed content, then rewrites only the changed values, which preserves comments, formatting and
 * unknown keys. Throws without writing if the content violates `schema` before or after. Follows symbolic links.
 */
export async function updateJsonFile<T>(
  file: string,
  schema: z.ZodType<unknown, T>,
  mutate: (content: T) => void,
): Promise<void> {
  mkdirSync(dirname(file), { recursive: true });
  await withLock(`${file}.tickets`, () => {
    const text = readText(file);
    const before = parseJsonObject(file, text);
    validateJson(file, schema, before);
    const after = structuredClone(before);
    mutate(after as T);
    validateJson(file, schema, after);
    const initialText = text.trim() === "" ? "{}\n" : dropTrailingCommas(text);
    const editedText = applyChanges(initialText, [], before, after);
    if (editedText !== initialText) writeFileAtomic.sync(file, editedText);
  });
}

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function parseJsonObject(file: string, text: string): JsonObject {
  const errors: ParseError[] = [];
  const value: unknown = parse(text, errors, { allowTrailingComma: true, allowEmptyContent: true }) ?? {};
  const [firstError] = errors;
  if (firstError !== undefined) {
    const line = text.slice(0, firstError.offset).split("\n").length;
    const cause = printParseErrorCode(firstError.error).replace(/\B[A-Z]/g, " $&");
    const token = JSON.stringify(text.slice(firstError.offset, firstError.offset + Math.min(firstError.length, 30)));
    throw new UserError(`${file}:${line} is not valid JSON: ${cause.toLowerCase()} at ${token}. Correct that line.`);
  }
  if (!isJsonObject(value)) throw new UserError(`${file} must hold one JSON object, in { }.`);
  return value;
}

function validateJson<T>(file: string, schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const problems = result.error.issues.map(({ path, message }) => [path.join("."), message].filter(Boolean).join(": "));
  throw new UserError(problems.map((problem) => `${file}: ${problem}`).join("\n"));
}

/** jsonc-parser's `modify` produces invalid JSON when it removes an only property that has a trailing comma. */
function dropTrailingCommas(text: string): string {
  const scanner = createScanner(text, true);
  const edits: Edit[] = [];
  for (let previousOffset = -1; scanner.getPosition() < text.length; previousOffset = scanner.getTokenOffset()) {
    scanner.scan();
    const isClosingBracket = /[}\]]/.test(text.charAt(scanner.getTokenOffset()));
    if (isClosingBracket && text[previousOffset] === ",")
      edits.push({ offset: previousOffset, length: 1, content: "" });
  }
  return applyEdits(text, edits);
}

function applyChanges(text: string, path: JSONPath, before: unknown, after: unknown): string {
  if (isJsonObject(before) && isJsonObject(after)) {
    const keys = [...new Set([...Object.keys(before), ...Object.keys(after)])];
    const isKeyOrderPreserved = isDeepStrictEqual(
      keys.filter((key) => Object.hasOwn(after, key)),
      Object.keys(after),
    );
    if (isKeyOrderPreserved) {
      return keys.reduce((editedText, key) => applyChanges(editedText, [...path, key], before[key], after[key]), text);
    }
  } else if (Array.isArray(before) && Array.isArray(after) && after.length >= before.length) {
    return after.reduce<string>(
      (editedText, item, index) => applyChanges(editedText, [...path, index], before[index], item),
      text,
    );
  } else if (before === after) {
    return text;
  }
  const indent = /^[ \t]+(?=")/m.exec(text)?.[0] ?? "  ";
  const formattingOptions = { insertSpaces: !indent.includes("\t"), tabSize: indent.length };
  return applyEdits(text, modify(text, path, after, { formattingOptions }));
}
