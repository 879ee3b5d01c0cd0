/** Generates import statements for a module's definitions, in JavaScript, TypeScript and Python. */
import { dirname, extname, relative } from "node:path";
import { getGrammar } from "./languages.ts";
import { isDefinition, readOutline } from "./outline.ts";

export interface ImportSuggestion {
  readonly name: string;
  readonly statement: string;
}

/** Returns one suggestion for each name that the file at `importerPath` can import from `modulePath`. */
export async function listImports(
  importerPath: string,
  modulePath: string,
  source: string,
): Promise<ImportSuggestion[]> {
  const grammar = getGrammar(modulePath);
  if (grammar === undefined || grammar !== getGrammar(importerPath)) return [];
  const outline = await readOutline(grammar, source);
  if (grammar === "python") {
    const moduleName = modulePath.slice(0, -extname(modulePath).length).replaceAll("/", ".");
    return outline.filter(isDefinition).map(({ name }) => ({ name, statement: `from ${moduleName} import ${name}` }));
  }
  const specifier = relative(dirname(importerPath), modulePath).replace(/^(?!\.\.\/)/, "./");
  return outline
    .filter(({ start, coreStart }) => source.slice(start, coreStart).trim() === "export")
    .map(({ name }) => ({ name, statement: `import { ${name} } from "${specifier}";` }));
}

/** The statements of `suggestions` whose name `code` calls, and neither declares nor imports. */
export async function selectMissingImports(
  path: string,
  code: string,
  suggestions: readonly ImportSuggestion[],
): Promise<string[]> {
  const grammar = getGrammar(path);
  if (grammar === undefined || suggestions.length === 0) return [];
  const boundNames = new Set(
    (await readOutline(grammar, code)).flatMap(({ name, definedNames, kind, identifiers }) =>
      kind === "import" ? [...identifiers] : [name, ...definedNames.flatMap((pattern) => pattern.split(/\W+/))],
    ),
  );
  const isCalled = (name: string): boolean => new RegExp(String.raw`(?<![\w$.])${RegExp.escape(name)}\(`).test(code);
  return suggestions.filter(({ name }) => isCalled(name) && !boundNames.has(name)).map(({ statement }) => statement);
}
