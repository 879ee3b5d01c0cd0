/** Maps file extensions and the language tags of fenced code blocks to tree-sitter grammars. */
import { extname } from "node:path";

/** For each grammar, its fence tags and file extensions. The first is the tag that prompts use. */
const ALIASES = {
  python: ["python", "py", "python3", "pyi"],
  javascript: ["javascript", "js", "mjs", "cjs", "jsx"],
  typescript: ["typescript", "ts", "mts", "cts"],
  tsx: ["tsx"],
  go: ["go", "golang"],
  rust: ["rust", "rs"],
  java: ["java"],
  cpp: ["cpp", "c++", "c", "cc", "cxx", "h", "hpp"],
} as const satisfies Record<string, readonly string[]>;

export type Grammar = keyof typeof ALIASES;

const OTHER_TAGS: Readonly<Record<string, string>> = {
  md: "markdown",
  yml: "yaml",
  sh: "bash",
  shell: "bash",
  rb: "ruby",
  txt: "text",
  plaintext: "text",
};

const OTHER_FILE_TYPES =
  /\.(md|txt|json|ya?ml|toml|ini|cfg|csv|xml|html|s?css|sql|sh|rb|php|cs|kt|swift|lua|vue|svelte)$/;

/** A larger file is not parsed. */
export const MAX_SOURCE_BYTES = 2 ** 20;

/** Distinguishes a path such as `a.py` from a dotted name such as `os.path`. */
export function hasKnownFileType(path: string): boolean {
  return getGrammar(path) !== undefined || OTHER_FILE_TYPES.test(path);
}

/** Undefined for a file type that has no grammar here. */
export function getGrammar(path: string): Grammar | undefined {
  return findGrammar(extname(path).slice(1).toLowerCase());
}

/** The tag that a fenced block with the content of `path` would have. */
export function getFenceTag(path: string): string {
  return normalizeTag(extname(path).slice(1));
}

/** Whether a block tagged `tag` can be content of `path`. Models confuse the JavaScript and TypeScript tags. */
export function isTagCompatible(tag: string, path: string): boolean {
  const getFamily = (name: string): string => name.replace(/^(typescript|tsx)$/, "javascript");
  return tag === "" || tag === "text" || getFamily(normalizeTag(tag)) === getFamily(getFenceTag(path));
}

function normalizeTag(tag: string): string {
  const lowerCase = tag.toLowerCase();
  return findGrammar(lowerCase) ?? OTHER_TAGS[lowerCase] ?? lowerCase;
}

function findGrammar(alias: string): Grammar | undefined {
  return (Object.keys(ALIASES) as Grammar[]).find((grammar) => (ALIASES[grammar] as readonly string[]).includes(alias));
}
