/** Reduces a source file to a list of declarations, in the same form for every grammar. */
import type { Node } from "@vscode/tree-sitter-wasm";
import type { Grammar } from "./languages.ts";
import { readSyntaxTree } from "./parser.ts";

export interface Range {
  readonly start: number;
  readonly end: number;
}

export interface Declaration extends Range {
  /** `class` also covers types and Rust's `impl` blocks. `header` is a package clause, directive or module docstring. */
  readonly kind: "header" | "import" | "function" | "class" | "variable" | "export" | "statement";
  /** Empty for headers, imports and statements. */
  readonly name: string;
  /** Equal for two versions of one declaration. Differs for a getter and its setter, and for overloads. */
  readonly key: string;
  /** Every name that it defines, such as both of `const a = 1, b = 2`, or the members of an enum. */
  readonly definedNames: readonly string[];
  /** The start offset of the comments and attributes directly above it. Equal to `start` if there are none. */
  readonly commentStart: number;
  /** The start offset, excluding `export` and decorators. */
  readonly coreStart: number;
  /** The parameter list, without whitespace. */
  readonly parameters: string;
  /** For an import, the names that it binds. */
  readonly bindings: readonly (Range & { readonly name: string })[];
  readonly identifiers: ReadonlySet<string>;
  /** For a class, its methods and fields. */
  readonly members: readonly Declaration[];
  readonly body: Range | undefined;
  /** A Python docstring. */
  readonly docstring: Range | undefined;
}

const COMMENT = /comment$|^attribute_item$/;
const IMPORT = /^(future_)?import_|^use_declaration$|^preproc_include$/;
const HEADER = /^(package_(clause|declaration)|hash_bang_line|inner_attribute_item)$/;
const FUNCTION = /function|method|constructor/;
const CLASS = /class|interface|enum|struct|trait|impl|record|^type_|^mod_item$/;
const DECLARATOR = /^(variable_declarator|type_spec|var_spec|const_spec|assignment|assignment_expression)$/;
const IDENTIFIER_TYPES = ["", "property_", "field_", "type_", "shorthand_property_"].map((kind) => `${kind}identifier`);

export function readOutline(grammar: Grammar, source: string): Promise<Declaration[]> {
  return readSyntaxTree(grammar, source, listDeclarations);
}

/** The declarations of `outline`, each followed by its members. */
export function flattenOutline(outline: readonly Declaration[]): Declaration[] {
  return outline.flatMap((declaration) => [declaration, ...flattenOutline(declaration.members)]);
}

export function isDefinition({ kind }: Declaration): boolean {
  return kind === "function" || kind === "class";
}

function listDeclarations(parent: Node): Declaration[] {
  const declarations: Declaration[] = [];
  let comment: { start: number; endRow: number } | undefined;
  let previousRow = -1;
  for (const node of getChildren(parent)) {
    const { row } = node.startPosition;
    const commentStart = comment && comment.endRow >= row - 1 ? comment.start : node.startIndex;
    const isComment = COMMENT.test(node.type);
    const isOwnLine = row > previousRow && !node.text.startsWith("#!");
    comment = isComment && isOwnLine ? { start: commentStart, endRow: node.endPosition.row } : undefined;
    if (isComment) continue;
    declarations.push(describeNode(node, commentStart));
    previousRow = node.endPosition.row;
  }
  return declarations;
}

function describeNode(node: Node, commentStart: number): Declaration {
  const core = node.childForFieldName("declaration") ?? node.childForFieldName("definition") ?? node;
  const declarators = getChildren(core)
    .flatMap((child) => (child.type.endsWith("_spec_list") ? getChildren(child) : child))
    .filter(({ type }) => DECLARATOR.test(type));
  const [declarator = core] = declarators;
  const kind = getKind(core, declarator);
  const name = kind === "header" || kind === "import" || kind === "statement" ? "" : getName(core, declarator);
  const body = core.childForFieldName("body");
  const firstStatement = body && getChildren(body).find(({ type }) => !COMMENT.test(type));
  const parameterList = (core.childForFieldName("declarator") ?? core).childForFieldName("parameters");
  const parameters = parameterList?.text.replace(/\s/g, "") ?? "";
  const allowsOverloads =
    /^(formal_parameters|parameter_list)$/.test(parameterList?.type ?? "") && core.childForFieldName("type");
  const receiverType = core.childForFieldName("receiver")?.descendantsOfType("type_identifier")[0]?.text;
  const accessor = /^(?:static )?([gs]et) |^@\w+\.(setter|deleter)/.exec(node.text)?.slice(1).join("");
  const identifiers = new Set(node.descendantsOfType(IDENTIFIER_TYPES).map((identifier) => identifier?.text ?? ""));
  const isNameList = /enum/.test(core.type) || (kind === "export" && /^[^{(]*\{/.test(node.text));
  return {
    kind,
    name,
    key: [receiverType, accessor, name, allowsOverloads && parameters].filter(Boolean).join(" "),
    definedNames: isNameList
      ? [...identifiers]
      : declarators.map((declaratorNode) => findNameNode(declaratorNode).text),
    ...getRange(node),
    commentStart,
    coreStart: core.startIndex,
    parameters,
    bindings: kind === "import" ? listBindings(node).map((part) => ({ ...getRange(part), name: part.text })) : [],
    identifiers,
    members: kind === "class" && body && !/enum/.test(core.type) ? listDeclarations(body) : [],
    body: body ? getRange(body) : undefined,
    docstring: firstStatement && isStringStatement(firstStatement) ? getRange(firstStatement) : undefined,
  };
}

function getKind(core: Node, declarator: Node): Declaration["kind"] {
  if (HEADER.test(core.type) || isStringStatement(core)) return "header";
  if (IMPORT.test(core.type)) return "import";
  if (
    core.type === "export_statement" ||
    /^(module\.)?exports\b/.test(declarator.childForFieldName("left")?.text ?? "")
  )
    return "export";
  const value = declarator.childForFieldName("value") ?? declarator.childForFieldName("right");
  if (FUNCTION.test(core.type) || FUNCTION.test(value?.type ?? "")) return "function";
  if (CLASS.test(core.type)) return "class";
  return declarator !== core || /field|property|^(const|static)_item$/.test(core.type) ? "variable" : "statement";
}

function getName(core: Node, declarator: Node): string {
  if (core.type === "export_statement") return core.text.replace(/\{[^}]*\}|(?<=^export default)[\s\S]*|[\s;]/g, "");
  if (core.type === "impl_item") return core.text.slice(0, core.text.indexOf("{")).trim();
  return findNameNode(declarator).text;
}

/** C and Java nest the name in declarators. */
function findNameNode(node: Node): Node {
  if (node.type === "member_expression") return node;
  const inner = ["name", "left", "property", "declarator"].map((field) => node.childForFieldName(field)).find(Boolean);
  return inner ? findNameNode(inner) : node;
}

/** Returns the smallest nodes that can be removed from an import individually. */
function listBindings(node: Node): Node[] {
  const specifiers = node.descendantsOfType(["import_specifier", "import_spec", "import_clause"]).flatMap((part) => {
    if (part?.type !== "import_clause") return part ?? [];
    return getChildren(part).filter(({ type }) => type !== "named_imports");
  });
  const parts = [...specifiers, ...node.childrenForFieldName("name").filter((part) => part !== null)];
  return parts.length > 0 ? parts : [node];
}

function isStringStatement(node: Node): boolean {
  return node.type === "expression_statement" && node.firstNamedChild?.type === "string";
}

function getChildren(node: Node): Node[] {
  return node.namedChildren.filter((child) => child !== null);
}

function getRange(node: Node): Range {
  return { start: node.startIndex, end: node.startIndex + node.text.trimEnd().length };
}
