/** Parses source text with tree-sitter. The runtime and each grammar are WebAssembly, loaded on first use. */
import { createRequire } from "node:module";
import type { Node, Parser } from "@vscode/tree-sitter-wasm";
import type { Grammar } from "./languages.ts";

type TreeSitter = typeof import("@vscode/tree-sitter-wasm");

const PACKAGE = "@vscode/tree-sitter-wasm";
const parsers = new Map<Grammar, Promise<Parser>>();
let runtime: Promise<TreeSitter> | undefined;

/** Calls `read` with the root node, and frees the tree afterwards. `read` must not return nodes. */
export async function readSyntaxTree<T>(grammar: Grammar, source: string, read: (root: Node) => T): Promise<T> {
  const tree = (await parsers.getOrInsertComputed(grammar, createParser)).parse(source);
  if (tree === null) throw new Error(`tree-sitter returned no tree for grammar=${grammar}`);
  try {
    return read(tree.rootNode);
  } finally {
    tree.delete();
  }
}

/** The 1-based line of the first syntax error, or undefined if `source` parses. */
export function findSyntaxErrorLine(grammar: Grammar, source: string): Promise<number | undefined> {
  return readSyntaxTree(grammar, source, (root) => {
    if (!root.hasError) return undefined;
    for (let node = root; ;) {
      const child = node.children.find((candidate) => candidate?.hasError);
      if (!child) return node.startPosition.row + 1;
      node = child;
    }
  });
}

/** The package locates its WebAssembly files relative to its own code, so it is loaded from disk, not bundled. */
async function createParser(grammar: Grammar): Promise<Parser> {
  const requireModule = createRequire(import.meta.url);
  runtime ??= (async (): Promise<TreeSitter> => {
    const treeSitter: TreeSitter = requireModule(PACKAGE);
    await treeSitter.Parser.init();
    return treeSitter;
  })();
  const { Parser, Language } = await runtime;
  return new Parser().setLanguage(
    await Language.load(requireModule.resolve(`${PACKAGE}/wasm/tree-sitter-${grammar}.wasm`)),
  );
}
