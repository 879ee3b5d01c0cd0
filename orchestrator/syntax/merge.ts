/** Merges a fragment of code into a source file: declarations replace those of the same name, and others are added. */
import { UserError } from "../system/errors.ts";
import { dropExamples, isPlaceholder } from "./fragment.ts";
import type { Grammar } from "./languages.ts";
import { type Declaration, flattenOutline, isDefinition, type Range, readOutline } from "./outline.ts";
import { findSyntaxErrorLine } from "./parser.ts";

/** Replaces a range with `text`. */
export interface Splice extends Range {
  readonly text: string;
}

const NAME_LIST = /(?<=^[^{]*)\{([\w$\s,]*)\}/;

/**
 * Returns non-overlapping replacements in `source`. Throws a UserError for the model if `code` is unusable.
 * If `visibleText` is given, a declaration that does not occur in it is preserved, because the model has not read it.
 */
export async function planMerge(
  grammar: Grammar,
  source: string,
  code: string,
  visibleText?: string,
): Promise<Splice[]> {
  const fragment = dedentCode(code);
  const existing = await readOutline(grammar, source);
  const isEcmaScript = /script|tsx/.test(grammar);
  const errorLine = await findSyntaxErrorLine(grammar, fragment);
  if (errorLine === undefined) {
    const incoming = await readOutline(grammar, fragment);
    if (!incoming.some(isDefinition) && incoming.some(({ kind }) => kind === "statement"))
      throw new UserError("The code is only part of a function. Send the whole function, with its signature.");
    return new Merger(source, existing, fragment, !isEcmaScript, visibleText).mergeDeclarations(
      dropExamples(fragment, incoming, existing),
    );
  }
  // In JavaScript, a method parses only inside a class.
  const wrapped = `class _ {\n${fragment}\n}`;
  if (isEcmaScript && (await findSyntaxErrorLine(grammar, wrapped)) === undefined) {
    const methods = (await readOutline(grammar, wrapped))[0]?.members ?? [];
    const merger = new Merger(source, existing, wrapped, true, visibleText);
    if (methods.every((method) => merger.findMatch(method, existing))) return merger.mergeDeclarations(methods);
  }
  throw new UserError(
    `The code has a syntax error at line ${errorLine}: ${fragment.split("\n")[errorLine - 1]?.trim()}`,
  );
}

class Merger {
  readonly #source: string;
  readonly #outline: readonly Declaration[];
  /** Keyed by the replaced declaration, so that the last of two versions in one fragment takes precedence. */
  readonly #replacements = new Map<Declaration, Splice>();
  readonly #insertions: Splice[] = [];
  readonly #fragment: string;
  readonly #visibleText: string | undefined;
  /** Whether a function at the fragment's top level can be a method that was sent without its class. */
  readonly #mayHaveBareMethods: boolean;

  constructor(
    source: string,
    outline: readonly Declaration[],
    fragment: string,
    mayHaveBareMethods: boolean,
    visibleText: string | undefined,
  ) {
    this.#visibleText = visibleText;
    this.#source = source;
    this.#outline = outline;
    this.#fragment = fragment;
    this.#mayHaveBareMethods = mayHaveBareMethods;
  }

  mergeDeclarations(incoming: readonly Declaration[]): Splice[] {
    this.#mergeScope(incoming, this.#outline);
    return [...this.#insertions, ...this.#replacements.values()];
  }

  /** The declaration that `incoming` replaces: one of its name in `scope`, or else the only method of that name. */
  findMatch(incoming: Declaration, scope: readonly Declaration[]): Declaration | undefined {
    const hasKey = ({ key }: Declaration): boolean => key !== "" && key === incoming.key;
    const takesSelf = ({ parameters }: Declaration): boolean => /^\(&?(mut)?(self|cls)\b/.test(parameters);
    let candidates = scope.filter(hasKey);
    if (candidates.length === 0 && incoming.kind === "function" && this.#mayHaveBareMethods)
      candidates = flattenOutline(scope).filter(
        (method) => hasKey(method) && takesSelf(method) === takesSelf(incoming),
      );
    if (candidates.length <= 1) return candidates[0];
    const overloads = candidates.filter(({ parameters }) => parameters === incoming.parameters);
    if (overloads.length === 1) return overloads[0];
    if (!isDefinition(incoming) && this.#source.includes(this.#getText(incoming))) return undefined;
    throw new UserError(
      `The file defines ${incoming.name} ${candidates.length} times. Send it inside its class, with its parameters unchanged.`,
    );
  }

  #mergeScope(incoming: readonly Declaration[], scope: readonly Declaration[]): void {
    const matches = incoming.map((declaration) => this.findMatch(declaration, scope));
    for (const [index, declaration] of incoming.entries()) {
      const match = matches[index];
      if (declaration.kind === "header" || /^(pass|\.\.\.)$/.test(this.#getText(declaration))) continue;
      if (declaration.kind === "import") this.#mergeImport(declaration);
      else if (declaration.kind === "export" && getListedNames(this.#getText(declaration)))
        this.#mergeExportList(declaration, match);
      else if (match && isPartialClass(declaration, match)) this.#mergeClass(match, declaration);
      else if (match) this.#replaceDeclaration(match, declaration);
      else if (!scope.some(({ start, end }) => this.#source.slice(start, end) === this.#getText(declaration))) {
        const successor = matches
          .slice(index)
          .find((laterMatch) => laterMatch && laterMatch.kind !== "import" && scope.includes(laterMatch));
        this.#insertDeclaration(declaration, scope, successor);
      }
    }
  }

  /** A class header is replaced only by a longer one, because a model may omit the base class when it abbreviates. */
  #mergeClass(existing: Declaration, incoming: Declaration): void {
    this.#mergeScope(incoming.members, existing.members);
    const getHeader = (text: string, { coreStart, body }: Declaration): string =>
      text.slice(coreStart, body?.start).split("\n")[0]?.trimEnd() ?? "";
    const existingHeader = getHeader(this.#source, existing);
    const incomingHeader = getHeader(this.#fragment, incoming);
    const start = existing.coreStart;
    if (incomingHeader.length > existingHeader.length)
      this.#replacements.set(existing, { start, end: start + existingHeader.length, text: incomingHeader });
  }

  /** Keeps the comments above `existing`, and its `export`, decorators and docstring unless `incoming` has its own. */
  #replaceDeclaration(existing: Declaration, incoming: Declaration): void {
    const lines = this.#source.slice(existing.coreStart, existing.end).split("\n");
    if (existing.kind !== "export" && lines.some((line) => this.#visibleText?.includes(line.trim()) === false)) return;
    if (incoming.kind === "function" && isPlaceholder(this.#fragment, incoming, this.#source)) return;
    const removedNames = existing.definedNames.filter(
      (name) => name !== incoming.name && !incoming.definedNames.includes(name),
    );
    if (removedNames.length > 0)
      throw new UserError(`Your code would remove ${removedNames.join(", ")}. Send that declaration whole.`);
    const indent = getIndent(this.#source, existing.start);
    let text = this.#reindentRange(incoming, indent);
    if (existing.docstring && !incoming.docstring && incoming.body) {
      const headLength = this.#reindentRange({ start: incoming.start, end: incoming.body.start }, indent).length;
      // Comments between the signature and the first statement belong below the docstring.
      const [, signature, bodyIndent] =
        /^([\s\S]*?:)[ \t]*\n+([ \t]+)(?:#.*\s*)*$/.exec(text.slice(0, headLength)) ?? [];
      const docstring = this.#source.slice(existing.docstring.start, existing.docstring.end);
      if (signature) text = `${signature}\n${bodyIndent}${docstring}${text.slice(signature.length)}`;
    }
    const isListedExport = this.#outline.some(
      ({ kind, identifiers }) => kind === "export" && identifiers.has(existing.name),
    );
    if (isListedExport && existing.start === existing.coreStart) text = text.replace(/^export (default )?/, "");
    const start = incoming.coreStart > incoming.start ? existing.start : existing.coreStart;
    this.#replacements.set(existing, { start, end: existing.end, text });
  }

  /** Inserts above `successor`. Without one, a definition goes after the last definition, and anything else last. */
  #insertDeclaration(incoming: Declaration, scope: readonly Declaration[], successor: Declaration | undefined): void {
    const anchor = successor ?? (isDefinition(incoming) ? scope.findLast(isDefinition) : undefined) ?? scope.at(-1);
    const indent = anchor ? getIndent(this.#source, anchor.start) : "";
    const text = this.#reindentRange({ start: incoming.commentStart, end: incoming.end }, indent);
    const separator = scope === this.#outline && /\n\n\n\S/.test(this.#source) ? "\n\n\n" : "\n\n";
    const offset = successor?.commentStart ?? getLineEnd(this.#source, anchor?.end ?? this.#source.trimEnd().length);
    this.#insertions.push({
      start: offset,
      end: offset,
      text: successor ? text + separator + indent : separator + indent + text,
    });
  }

  #mergeImport(incoming: Declaration): void {
    const imports = this.#outline.filter(({ kind }) => kind === "import");
    const names = new Set(incoming.bindings.map(({ name }) => name));
    const superseded = imports.find(
      (existing) => !this.#replacements.has(existing) && existing.bindings.every(({ name }) => names.has(name)),
    );
    const boundNames = new Set(
      imports.flatMap((declaration) =>
        declaration === superseded ? [] : declaration.bindings.map(({ name }) => name),
      ),
    );
    const duplicates = incoming.bindings.filter(({ name }) => boundNames.has(name));
    if (duplicates.length === incoming.bindings.length) return;
    let text = this.#getText(incoming);
    for (const { start, end } of duplicates.toSorted((a, b) => b.start - a.start)) {
      text = text.slice(0, start - incoming.start) + text.slice(end - incoming.start).replace(/^\s*,\s*/, "");
    }
    text = text.replace(/,\s*$/, "");
    if (superseded) {
      this.#replacements.set(superseded, { start: superseded.start, end: superseded.end, text });
      return;
    }
    const firstCode = this.#outline.find(({ kind }) => kind !== "header" && kind !== "import");
    const previous = this.#outline[(firstCode ? this.#outline.indexOf(firstCode) : this.#outline.length) - 1];
    const isLastImport = !/^\s*(import|from|use|#include)\b/.test(this.#fragment.slice(incoming.end));
    const offset = previous ? getLineEnd(this.#source, previous.end) : (firstCode?.commentStart ?? 0);
    this.#insertions.push({
      start: offset,
      end: offset,
      text: previous ? `\n${text}` : `${text}\n${isLastImport ? "\n" : ""}`,
    });
  }

  /** Extends the file's export list, because a fragment lists only its own exports. */
  #mergeExportList(incoming: Declaration, existing: Declaration | undefined): void {
    const text = this.#getText(incoming);
    const exportedNames = this.#outline.filter(({ start, coreStart }) => start < coreStart).map(({ name }) => name);
    const listedNames = existing ? getListedNames(this.#source.slice(existing.start, existing.end)) : [];
    const missingNames = (getListedNames(text) ?? []).filter(
      (name) => !exportedNames.includes(name) && !listedNames?.includes(name),
    );
    if (missingNames.length === 0 || missingNames.every((name) => existing?.identifiers.has(name))) return;
    if (existing && listedNames === undefined) {
      this.#replaceDeclaration(existing, incoming);
      return;
    }
    const offset = this.#source.trimEnd().length;
    const merged = text.replace(NAME_LIST, () => `{ ${[...(listedNames ?? []), ...missingNames].join(", ")} }`);
    if (existing) this.#replacements.set(existing, { start: existing.start, end: existing.end, text: merged });
    else this.#insertions.push({ start: offset, end: offset, text: `\n\n${merged}` });
  }

  #getText({ start, end }: Range): string {
    return this.#fragment.slice(start, end);
  }

  /** Returns the fragment's text in `range`, with every line except the first reindented to `indent`. */
  #reindentRange(range: Range, indent: string): string {
    const ownIndent = getIndent(this.#fragment, range.start);
    return this.#getText(range).replace(new RegExp(`\\n${ownIndent}(?=.)`, "g"), `\n${indent}`);
  }
}

/** The entries of `export { a, b }` or `module.exports = { a, b }`. Undefined for any other form. */
function getListedNames(statement: string): string[] | undefined {
  if (!/^(export|module\.exports\s*=)\s*\{/.test(statement)) return undefined;
  return NAME_LIST.exec(statement)?.[1]
    ?.split(",")
    .map((name) => name.trim())
    .filter(Boolean);
}

/** Whether `incoming` has to be merged member by member. A type that lists all its fields replaces the old one. */
function isPartialClass(incoming: Declaration, { members }: Declaration): boolean {
  const keys = new Set(incoming.members.map(({ key }) => key));
  return incoming.kind === "class" && members.some(({ kind, key }) => kind === "function" || (key && !keys.has(key)));
}

function getIndent(text: string, offset: number): string {
  return /^[ \t]*/.exec(text.slice(text.lastIndexOf("\n", offset - 1) + 1, offset))?.[0] ?? "";
}

/** Returns the offset of the next newline, or of the closing brace of a single-line class. */
function getLineEnd(text: string, offset: number): number {
  return offset + (/^[^\n}]*/.exec(text.slice(offset))?.[0].length ?? 0);
}

function dedentCode(code: string): string {
  const indent = /^[ \t]*(?=\S)/m.exec(code)?.[0] ?? "";
  return code.replace(new RegExp(`^${indent}`, "gm"), "");
}
