// Merges Python functions and methods, or top-level JavaScript functions, into a source file by name.

/** A `def` line, followed by every line that is indented further. */
const PYTHON_FUNCTION = /^(?<indent>[ \t]*)def (?<name>\w+)\(.*(?:(?:\n[ \t]*)*\n\k<indent>[ \t)].*)*/gm;
/** A `function` on one line, or up to the first unindented closing brace. */
const JAVASCRIPT_FUNCTION = /^(?:export )?(?:async )?function (?<name>\w+) ?\((?:.*\};?$|[\s\S]*?^\})/gm;
const IMPORT_STATEMENT = /^(?:import|from \S+ import) .*/gm;

function findFunctions(source) {
  const matches = [...source.matchAll(PYTHON_FUNCTION), ...source.matchAll(JAVASCRIPT_FUNCTION)];
  return new Map(matches.map((match) => [match.groups.name, { text: match[0], indent: match.groups.indent ?? "" }]));
}

/** Replaces the functions of `source` that `code` redefines, and adds the other functions and imports of `code`. */
export function spliceFunctions(source, code) {
  const existingFunctions = findFunctions(source);
  let result = source;
  for (const [name, definition] of findFunctions(code)) {
    const existing = existingFunctions.get(name);
    const text = definition.text.replace(new RegExp(`^${definition.indent}(?=.)`, "gm"), existing?.indent ?? "");
    result = existing ? result.replace(existing.text, () => text) : `${result}\n${text}\n`;
  }
  const newImports = (code.match(IMPORT_STATEMENT) ?? []).filter((statement) => !source.includes(statement));
  // Python requires `__future__` imports to come first.
  const importIndex = /^from __future__ .*\n/dm.exec(result)?.indices[0][1] ?? 0;
  return result.slice(0, importIndex) + newImports.map((line) => `${line}\n`).join("") + result.slice(importIndex);
}
