/** Reduces a failing check's output to the lines that a model can act on. */
import { readWorkspaceFile } from "../child/prompts/task-prompt.ts";
import { MAX_SOURCE_BYTES } from "../syntax/languages.ts";
import { sanitizeText, truncateMiddle } from "../system/text.ts";

const IRRELEVANT_LINE = new RegExp(
  [
    String.raw`^\s*[\^~=_.F-]*$`,
    String.raw`^\s*(ℹ|✔|The check .* failed:$|▶|ok \d|> \S+@|Node\.js v|Traceback \(|Ran \d+ test|FAILED \(|Exit code 1\.|test at )`,
    String.raw`^\s*(generatedMessage|code|operator|diff|url): .*$|^\s*\}$`,
    String.raw`^\s*at |^node:internal`,
    String.raw`^\s*File "(/|<frozen)`,
  ].join("|"),
);
/** A JavaScript stack frame in a file of the project. */
const PROJECT_FRAME = /^\s*at .*?(?:file:\/\/)?\.\/([\w./-]+):(\d+):\d+\)?(?: \{)?$/;

/** `output` has `.` in place of `root`. A stack frame becomes its source line, which shows the assertion that failed. */
export function condenseCheckOutput(output: string, root: string, maxChars: number): string {
  // node:test prints each failure twice.
  const lines = (sanitizeText(output).split("✖ failing tests:\n").at(-1) ?? "").split("\n");
  const relevant = lines.flatMap((line) => {
    const [, path, lineNumber] = PROJECT_FRAME.exec(line) ?? [];
    if (path === undefined) return IRRELEVANT_LINE.test(line) ? [] : line.replace(/ \([\d.]+ms\)$/, "");
    const source = readWorkspaceFile(root, path, MAX_SOURCE_BYTES)?.split("\n")[Number(lineNumber) - 1];
    return source ? `  at ${path}: ${source.trim()}` : [];
  });
  // node:test repeats the values as properties of the error.
  const hasComparison = relevant.some((line) => / !?==+ |^\s*\+ actual - expected/.test(line));
  const distinct = relevant.filter((line) => !(hasComparison && /^\s*(actual|expected): .*,$/.test(line)));
  return truncateMiddle(distinct.join("\n"), maxChars);
}
