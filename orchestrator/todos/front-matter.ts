/** Splits a todo file into its front matter, JSON or YAML, and its body, and edits the front matter in place. */
import { createRequire } from "node:module";
import { applyEdits, createScanner, modify, type ParseError, parse, printParseErrorCode } from "jsonc-parser";
import type * as Yaml from "yaml";
import { UserError } from "../system/errors.ts";

export type Fields = Readonly<Record<string, unknown>>;

export interface FrontMatter {
  readonly fields: Fields;
  readonly body: string;
  /** Returns the front matter with `changes` applied; undefined removes a key. Preserves other keys and comments. */
  applyChanges(changes: Fields): string;
}

/** The YAML parser takes quadratic time in the number of keys. */
const MAX_YAML_CHARS = 64 * 1024;

/** `text` must have LF line endings. Throws a UserError that states the cause. */
export function parseFrontMatter(text: string): FrontMatter {
  const trimmed = text.trimStart();
  if (trimmed.startsWith("{")) return parseJsonFrontMatter(text);
  if (trimmed.startsWith("---")) return parseYamlFrontMatter(text);
  throw new UserError(trimmed === "" ? "it is empty" : 'it does not start with front matter, such as {"title": "…"}');
}

function parseJsonFrontMatter(text: string): FrontMatter {
  const { fields, end } = parseStrictJson(text) ?? parseLenientJson(text);
  const options = { formattingOptions: { insertSpaces: true, tabSize: 2, eol: "\n" } };
  return {
    fields,
    body: text.slice(end),
    applyChanges: (changes) =>
      Object.entries(changes).reduce(
        (json, [key, value]) => applyEdits(json, modify(json, [key], value, options)),
        // `modify` is recursive, and only `parseLenientJson` limits the nesting depth.
        text.slice(0, parseLenientJson(text).end),
      ),
  };
}

/** Fast path for program-written files: `JSON.parse` loads a large store several times faster. */
function parseStrictJson(text: string): { fields: Fields; end: number } | undefined {
  const end = text.indexOf("\n}") + 2;
  try {
    return { fields: JSON.parse(text.slice(0, end)), end };
  } catch {
    return undefined;
  }
}

/** Allows any layout, comments and trailing commas. */
function parseLenientJson(text: string): { fields: Fields; end: number } {
  const scanner = createScanner(text, true);
  let depth = 0;
  do {
    scanner.scan();
    const tokenChar = text[scanner.getTokenOffset()];
    if (tokenChar === "{" || tokenChar === "[") depth++;
    if (tokenChar === "}" || tokenChar === "]") depth--;
    if (depth > 100) throw new UserError("its JSON is nested more than 100 deep");
  } while (depth > 0 && scanner.getPosition() < text.length);
  const end = scanner.getPosition();
  const errors: ParseError[] = [];
  const fields = parse(text.slice(0, end), errors, { allowTrailingComma: true });
  if (errors[0] === undefined) return { fields, end };
  const { error, offset } = errors[0];
  const problem = /^[“”‘’']/.test(text.slice(offset))
    ? 'JSON needs straight double quotes (")'
    : printParseErrorCode(error)
        .replace(/\B[A-Z]/g, " $&")
        .toLowerCase();
  throw new UserError(`its JSON is invalid on line ${text.slice(0, offset).split("\n").length}: ${problem}`);
}

function parseYamlFrontMatter(text: string): FrontMatter {
  const closingPattern = /(?<=\n)---[ \t]*$/gm;
  closingPattern.lastIndex = text.indexOf("---") + 3;
  const closingMatch = closingPattern.exec(text);
  if (closingMatch === null) throw new UserError("its YAML front matter has no closing --- line");
  const frontMatter = text.slice(0, closingMatch.index);
  if (frontMatter.length > MAX_YAML_CHARS)
    throw new UserError("its YAML front matter is larger than the limit of 64 KiB");
  const commentedId = /^[ \t]*(?:-|[\w-]+:)[ \t]+(#(todo-)?[0-9a-f]{8})\b/im.exec(frontMatter)?.[1];
  if (commentedId)
    throw new UserError(`YAML takes ${commentedId} for a comment, so drop the # or put quotes around it`);
  // Loaded lazily: few stores use YAML, and loading the package takes longer than listing 1,000 todos.
  const yaml: typeof Yaml = createRequire(import.meta.url)("yaml");
  // The default schema would parse the ids 00123456 and 12e45678 as numbers.
  const document = yaml.parseDocument(frontMatter, { schema: "failsafe", customTags: ["null"], logLevel: "error" });
  let fields: unknown;
  try {
    if (document.errors[0]) throw document.errors[0];
    fields = document.toJS() ?? {};
  } catch (error) {
    throw new UserError(`its YAML is invalid: ${(error as Error).message.replace(/:?\n.*/s, "")}`);
  }
  if (typeof fields !== "object" || Array.isArray(fields)) throw new UserError("its YAML is not `key: value` lines");
  return {
    fields: fields as Fields,
    body: text.slice(closingMatch.index + closingMatch[0].length),
    applyChanges: (changes) => {
      const edited = document.clone();
      if (!yaml.isMap(edited.contents)) edited.contents = edited.createNode({}) as Yaml.ParsedNode;
      for (const [key, value] of Object.entries(changes)) {
        if (value === undefined) edited.delete(key);
        else edited.set(key, value);
      }
      return `${edited.toString({ lineWidth: 0, flowCollectionPadding: false })}---`;
    },
  };
}
