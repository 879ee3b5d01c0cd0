/** The todo file format: file names, front matter fields, and lossless rewriting. */
import { UserError } from "../system/errors.ts";
import { toSingleLine } from "../system/text.ts";
import { type Fields, parseFrontMatter } from "./front-matter.ts";
import { formatTodoId, parseTodoId, type Todo } from "./todo.ts";

/** The front matter key of each field, in the order used for new files. */
const FRONT_MATTER_KEYS = {
  title: "title",
  tags: "tags",
  status: "status",
  createdAt: "created_at",
  claimedBy: "assigned_to_session",
  parent: "parent",
  dependsOn: "depends_on",
  verify: "verify",
  closedAt: "closed_at",
  source: "source",
} as const;
type Field = keyof typeof FRONT_MATTER_KEYS;
const FIELDS = Object.keys(FRONT_MATTER_KEYS) as Field[];

/** Accepts `<id>.md`, and the `T<id>-<slug>.md` format of the Pearls tool. */
export function parseIdFromFileName(name: string): string | undefined {
  const stem = name.slice(0, -".md".length);
  return parseTodoId(/^[TM]([0-9a-f]{8})(?:-|$)/.exec(stem)?.[1] ?? stem);
}

/** Throws a UserError whose message completes "The file cannot be read: …". */
export function parseTodo(id: string, text: string): Todo {
  const { fields, body } = parseFrontMatter(normalizeLineEndings(text));
  const resolveKey = createKeyResolver(fields);
  const getText = (field: Field): string | undefined => parseTextField(resolveKey(field), fields[resolveKey(field)]);
  const getList = (field: Field, separator: RegExp): string[] => {
    const value = fields[resolveKey(field)];
    const items = Array.isArray(value) ? value : (getText(field)?.split(separator) ?? []);
    return items.flatMap((item) => parseTextField(resolveKey(field), item) ?? []);
  };
  const parseLink = (field: Field, target: string): string => {
    const linkedId = parseTodoId(target);
    if (linkedId !== undefined) return linkedId;
    throw new UserError(`"${resolveKey(field)}" holds "${toSingleLine(target, 40)}", which is not a todo id`);
  };
  const parent = getText("parent");
  const source = fields[resolveKey("source")];
  return {
    id,
    title: getText("title") ?? "",
    status: getText("status") ?? "open",
    createdAt: getText("createdAt") ?? "",
    tags: [...new Set(getList("tags", /,/))],
    parent: parent && parseLink("parent", parent),
    dependsOn: [...new Set(getList("dependsOn", /[\s,]+/).map((target) => parseLink("dependsOn", target)))],
    verify: getText("verify"),
    claimedBy: getText("claimedBy"),
    body: normalizeBody(body),
    closedAt: getText("closedAt"),
    // Other tools use this key for other things.
    source: typeof source === "string" ? source : undefined,
  };
}

/** Returns the content of a new todo file. */
export function formatTodo(todo: Todo): string {
  const fields = Object.fromEntries(FIELDS.map((field) => [FRONT_MATTER_KEYS[field], getStoredValue(todo, field)]));
  return joinFrontMatterAndBody(JSON.stringify({ id: todo.id, ...fields }, null, 2), todo.body);
}

/**
 * Rewrites only the fields that differ from `todo`. Preserves unknown keys, comments, the front matter format (JSON or
 * YAML) and line endings.
 */
export function rewriteTodo(text: string, todo: Todo): string {
  const listChangedFields = (storedTodo: Todo): Field[] =>
    FIELDS.filter(
      (field) => JSON.stringify(getStoredValue(todo, field)) !== JSON.stringify(getStoredValue(storedTodo, field)),
    );
  const original = parseTodo(todo.id, text);
  const changedFields = listChangedFields(original);
  if (changedFields.length === 0 && original.body === normalizeBody(todo.body)) return text;

  const { fields, applyChanges } = parseFrontMatter(normalizeLineEndings(text));
  const resolveKey = createKeyResolver(fields);
  const frontMatter = applyChanges(
    Object.fromEntries(changedFields.map((field) => [resolveKey(field), getStoredValue(todo, field)])),
  );
  const rewritten = joinFrontMatterAndBody(frontMatter, todo.body);
  // JSON allows duplicate keys: the edit changes the first occurrence, but the parser returns the last.
  const [unappliedField] = listChangedFields(parseTodo(todo.id, rewritten));
  if (unappliedField)
    throw new UserError(`The file of ${formatTodoId(todo.id)} has "${resolveKey(unappliedField)}" twice. Remove one.`);
  return /^[^\n]*\r\n/.test(text) ? rewritten.replaceAll("\n", "\r\n") : rewritten;
}

/** Removes leading and trailing blank lines. Preserves the indentation of the first line. */
export function normalizeBody(body: string): string {
  const text = normalizeLineEndings(body).trimEnd();
  return text.slice(text.lastIndexOf("\n", text.length - text.trimStart().length) + 1);
}

function normalizeLineEndings(text: string): string {
  return text.replace(/\r\n?/g, "\n");
}

function joinFrontMatterAndBody(frontMatter: string, body: string): string {
  const normalizedBody = normalizeBody(body);
  return normalizedBody === "" ? `${frontMatter}\n` : `${frontMatter}\n\n${normalizedBody}\n`;
}

/** Returns undefined if the key must be omitted. */
function getStoredValue(todo: Todo, field: Field): unknown {
  return field === "dependsOn" && todo.dependsOn.length === 0 ? undefined : todo[field];
}

/**
 * Maps each field to the key variant that the file uses. Ignoring a variant such as `dependsOn` would start the todo
 * before its dependencies are closed.
 */
function createKeyResolver(fields: Fields): (field: Field) => string {
  const normalizeKey = (key: string): string => key.toLowerCase().replace(/[\s_-]/g, "");
  const canonicalKeys: readonly string[] = Object.values(FRONT_MATTER_KEYS);
  const nonCanonicalKeys = Object.keys(fields).filter((key) => key !== "id" && !canonicalKeys.includes(key));
  return (field) => {
    const key = FRONT_MATTER_KEYS[field];
    const variantKey = nonCanonicalKeys.find((candidate) => normalizeKey(candidate) === normalizeKey(key));
    if (variantKey !== undefined && key in fields) throw new UserError(`it has both "${key}" and "${variantKey}"`);
    return variantKey ?? key;
  };
}

function parseTextField(key: string, value: unknown): string | undefined {
  if (value === undefined || value === null) return undefined;
  if (typeof value !== "object") return String(value).trim() || undefined;
  throw new UserError(`"${key}" holds ${Array.isArray(value) ? "a list" : "an object"} where text belongs`);
}
