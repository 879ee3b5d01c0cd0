/** Finds the syntax errors that an edit has introduced, as feedback for the model. */
import { readWorkspaceFile } from "../child/prompts/task-prompt.ts";
import { GitError } from "../git/git.ts";
import { getGrammar, MAX_SOURCE_BYTES } from "../syntax/languages.ts";
import { findSyntaxErrorLine } from "../syntax/parser.ts";
import type { Workspace } from "../workspace/workspace.ts";

/** Skips a file that did not parse at `base` either, because it may use syntax that the grammar lacks. */
export async function describeSyntaxErrors(
  workspace: Workspace,
  base: string,
  paths: readonly string[],
): Promise<string[]> {
  const descriptions: string[] = [];
  for (const path of paths) {
    const grammar = getGrammar(path);
    // Macros make valid C and C++ unparsable.
    const source = grammar && grammar !== "cpp" && readWorkspaceFile(workspace.path, path, MAX_SOURCE_BYTES);
    const line = source ? await findSyntaxErrorLine(grammar, source) : undefined;
    if (!source || line === undefined) continue;
    const original = await workspace.worktree.git.run(["show", `${base}:${path}`]).catch((error: unknown) => {
      if (error instanceof GitError) return "";
      throw error;
    });
    if ((await findSyntaxErrorLine(grammar, original)) !== undefined) continue;
    const excerpt = source.split("\n")[line - 1]?.trim().slice(0, 200);
    descriptions.push(`${path} has a syntax error at line ${line}: ${excerpt}`);
  }
  return descriptions;
}
