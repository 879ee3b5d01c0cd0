/** Builds the GBNF grammar with which llama.cpp constrains a reply to one fenced code block. */

export interface BlockFormat {
  readonly tag: string;
  /** For Python. Small models repeat every docstring despite instructions, and the merge keeps the existing ones. */
  readonly forbidsDocstrings: boolean;
  /** The function that must follow the imports. This prevents the model from repeating the file's other functions. */
  readonly firstFunction?: string | undefined;
  /**
   * For a bug fix: the source of each existing function, up to its name. The reply is then a short diagnosis and one of
   * these functions. Without this constraint, a small model repeats the code in the prompt unchanged.
   */
  readonly functionPrefixes?: readonly string[] | undefined;
}

const CODE_FENCE = String.raw`"\x60\x60\x60"`;
const IMPORTS = String.raw`(("import " | "from ") [^\n]* "\n"+)*`;
const DIAGNOSIS = String.raw`[^\n\x60] [^\n]{40,500} "\n\n"`;

export function buildBlockGrammar({ tag, forbidsDocstrings, firstFunction, functionPrefixes }: BlockFormat): string {
  const character = forbidsDocstrings ? String.raw`[^:\n] | ":" ([^\n] | "\n"+ " "* [^ "'\x60\n])` : String.raw`[^\n]`;
  const start = String.raw`${CODE_FENCE} "${tag}\n"`;
  const end = String.raw`"\n"+ ${CODE_FENCE}`;
  if (functionPrefixes) {
    const prefixAlternatives = functionPrefixes.map((prefix) => JSON.stringify(prefix)).join(" | ");
    return String.raw`root ::= ${DIAGNOSIS} ${start} (${prefixAlternatives}) (${character} | "\n"+ [ \t){])* ("\n}" ";"?)? ${end}`;
  }
  const keyword = tag === "python" ? '"def "' : '("function " | "const ")';
  const forcesPrefix = firstFunction && /^(python|javascript|typescript)$/.test(tag);
  const prefix = forcesPrefix ? `${IMPORTS} "export "? "async "? ${keyword} "${firstFunction}"` : "";
  return String.raw`root ::= ${start} ${prefix} (${character} | "\n"+ [^\x60\n])* ${end}`;
}
