/** Extracts the declarations of a source file that are relevant to a task. */
import type { Grammar } from "./languages.ts";
import { type Declaration, flattenOutline, readOutline } from "./outline.ts";

/**
 * Returns the declarations in `names`, those that they use directly or indirectly, and the imports that any of them
 * needs, in file order. Nearer ones are taken first, up to `maxChars`. Undefined if the file declares none of `names`.
 */
export async function extractExcerpt(
  grammar: Grammar,
  source: string,
  names: ReadonlySet<string>,
  maxChars: number,
): Promise<string | undefined> {
  const outline = await readOutline(grammar, source);
  const leaves = flattenOutline(outline).filter(({ members }) => members.length === 0);
  const findReferenced = (identifiers: ReadonlySet<string>): Declaration[] => [
    ...leaves.filter(
      ({ name, bindings }) =>
        identifiers.has(name.replace(/^.*\./, "")) || bindings.some((binding) => identifiers.has(binding.name)),
    ),
    ...outline.flatMap(({ name, members }) => (identifiers.has(name) ? members.filter(isConstructor) : [])),
  ];
  // Set iteration includes the elements added during the loop, which makes this a breadth-first search.
  const reachable = new Set(findReferenced(names).filter(({ kind }) => kind !== "import"));
  const selected = new Set<Declaration>();
  let remainingChars = maxChars;
  for (const declaration of reachable) {
    const length = declaration.end - declaration.commentStart;
    if (length > remainingChars) continue;
    remainingChars -= length;
    selected.add(declaration);
    for (const referenced of findReferenced(declaration.identifiers)) reachable.add(referenced);
  }
  return selected.size > 0 ? formatScope(source, outline, selected) : undefined;
}

/** The top-level declarations in `names`, with each function reduced to its comment, signature and docstring. */
export async function extractSignatures(grammar: Grammar, source: string, names: ReadonlySet<string>): Promise<string> {
  const outline = await readOutline(grammar, source);
  const requested = outline.filter(({ name }) => names.has(name));
  // One function is enough to show the module style.
  const parts = (requested.length > 0 ? requested : outline.filter(({ kind }) => kind === "function").slice(-1)).map(
    ({ kind, commentStart, end, body, docstring }) => {
      if (kind !== "function" || body === undefined) return source.slice(commentStart, end);
      if (docstring) return source.slice(commentStart, docstring.end);
      return source.slice(commentStart, body.start) + (source[body.start] === "{" ? "{ ... }" : "...");
    },
  );
  return parts.join("\n\n");
}

function isConstructor({ name }: Declaration): boolean {
  return name === "__init__" || name === "constructor";
}

function formatScope(source: string, scope: readonly Declaration[], selected: ReadonlySet<Declaration>): string {
  const parts = scope.flatMap((declaration) => {
    const { commentStart, end, members, body } = declaration;
    const lineStart = source.lastIndexOf("\n", commentStart - 1) + 1;
    const start = source.slice(lineStart, commentStart).trim() === "" ? lineStart : commentStart;
    if (selected.has(declaration)) return source.slice(start, end);
    const memberText = formatScope(source, members, selected);
    if (memberText === "" || body === undefined) return [];
    const header = source.slice(start, body.start).trimEnd();
    return source[body.start] === "{" ? `${header} {\n${memberText}\n}` : `${header}\n${memberText}`;
  });
  return parts.join("\n\n");
}
