/** `pi-swarm report`: prints the results of a run as text or JSON, or writes them as one HTML page. */
import { writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import type { Command } from "commander";
import { hasErrorCode, UserError } from "../../system/errors.ts";
import { requireCheckout } from "../../system/paths.ts";
import { parseTodoId } from "../../todos/todo.ts";
import { buildReportData } from "../../view/report/data.ts";
import { renderHtmlReport } from "../../view/report/html.ts";
import { formatTextReport } from "../../view/report/text.ts";
import { selectRun } from "../../view/run-lookup.ts";
import { writeLines } from "../print.ts";

interface ReportFlags {
  readonly html?: string | true;
  readonly json?: true;
}

export function defineCommand(command: Command): void {
  command
    .argument("[epic]", "default: the live run, or else the latest")
    .option("--html [file]", "write one self-contained page, and print its path")
    .option("--json", "print JSON")
    .action(printReport);
}

async function printReport(id: string | undefined, { html, json }: ReportFlags): Promise<void> {
  // In `--html TODO-3fa91c07`, the value is the epic's id and not a file name.
  if (typeof html === "string" && id === undefined && parseTodoId(html)) return printReport(html, { html: true });
  const run = selectRun(requireCheckout(process.cwd()), id);
  const report = buildReportData(run);
  if (html === undefined) return writeLines(json ? [JSON.stringify(report)] : formatTextReport(report));
  const outputPath = html === true ? join(run.directory.path, "report.html") : resolve(html);
  // Mode 0600, because transcripts contain the files that the children read.
  await writeFile(outputPath, renderHtmlReport(report, run), { mode: 0o600 }).catch((error: unknown) => {
    if (!hasErrorCode(error, "ENOENT", "ENOTDIR", "EISDIR")) throw error;
    throw new UserError(`${outputPath} cannot be written. Pass --html a file path in an existing directory.`);
  });
  writeLines([outputPath]);
}
