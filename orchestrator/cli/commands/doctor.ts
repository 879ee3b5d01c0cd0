/** `pi-swarm doctor`: checks the prerequisites of a run, and prints a fix for each problem. */
import { styleText } from "node:util";
import type { Command } from "commander";
import { runDiagnostics } from "../../doctor/diagnostics.ts";
import type { Finding } from "../../doctor/finding.ts";
import { formatCount, sanitizeText, toSingleLine } from "../../system/text.ts";
import { formatConfigLabel } from "../../view/format.ts";
import { runUntilInterrupted } from "../interrupt.ts";

const STATUS_COLORS = { ok: "green", warning: "yellow", failed: "red", skipped: "dim" } as const;
const STATUS_WIDTH = 7;
const CHECK_WIDTH = 8;

export function defineCommand(command: Command): void {
  command
    .option("--single-model [provider/id]", "test only the coder's model, or this one")
    .option("--launcher <kind>", "auto, systemd, process or slurm (default: auto)")
    .option("--json", "print the findings as JSON")
    .action(runDoctor);
}

function runDoctor(flags: { readonly json?: true }): Promise<void> {
  return runUntilInterrupted(async (signal) => {
    const findings: Finding[] = [];
    const reportFinding = (finding: Finding): void => {
      findings.push(finding);
      if (!flags.json) console.log(formatDiagnostic(finding));
    };
    const onProgress = (text: string): void => {
      if (!flags.json) console.error(styleText("dim", `… ${toSingleLine(text)}`, { stream: process.stderr }));
    };
    await runDiagnostics({ cwd: process.cwd(), flags, reportFinding, onProgress, signal });
    const failureCount = findings.filter(({ status }) => status === "failed").length;
    process.exitCode = failureCount > 0 ? 1 : 0;
    if (flags.json) console.log(JSON.stringify({ isReady: failureCount === 0, findings }, null, 2));
    else console.log(failureCount > 0 ? `\n${formatCount(failureCount, "check")} failed.` : "\nReady to run.");
  });
}

function formatDiagnostic({ check, status, text, fix }: Finding): string {
  const prefix = `${styleText(STATUS_COLORS[status], status.padEnd(STATUS_WIDTH))}  ${formatConfigLabel(check).padEnd(CHECK_WIDTH)}  `;
  const body = sanitizeText(fix ? `${text}\nFix: ${fix}` : text);
  return prefix + body.replaceAll("\n", `\n${" ".repeat(STATUS_WIDTH + CHECK_WIDTH + 4)}`);
}
