/** Describes a project to the planner, so that it needs few file reads or none. */
import { formatFileListing } from "../child/prompts/file-listing.ts";
import { readWorkspaceFile } from "../child/prompts/task-prompt.ts";
import { getGrammar } from "../syntax/languages.ts";
import { isDefinition, readOutline } from "../syntax/outline.ts";
import { formatList } from "../system/text.ts";

export interface ProjectOverview {
  readonly paths: readonly string[];
  /** One line for each file, with the names of its functions and classes. Undefined above `MAX_OUTLINED_FILES`. */
  readonly outline: string | undefined;
}

const MAX_OUTLINED_FILES = 200;
const MAX_OUTLINED_BYTES = 100_000;

export async function readProjectOverview(root: string, paths: readonly string[]): Promise<ProjectOverview> {
  if (paths.length > MAX_OUTLINED_FILES) return { paths, outline: undefined };
  const lines: string[] = [];
  for (const path of paths) {
    const grammar = getGrammar(path);
    const source = grammar && readWorkspaceFile(root, path, MAX_OUTLINED_BYTES);
    const names = source ? (await readOutline(grammar, source)).filter(isDefinition).map(({ name }) => name) : [];
    lines.push(names.length > 0 ? `${path}: ${formatList(names, 20)}` : path);
  }
  return { paths, outline: lines.join("\n") };
}

/** Returns the outline if it fits in `maxChars`, and otherwise only the paths. */
export function formatOverview({ paths, outline }: ProjectOverview, maxChars: number): string {
  return outline !== undefined && outline.length <= maxChars ? outline : formatFileListing(paths, maxChars);
}
