/** `pi-swarm status`. Scripts and shell prompts call it often, so it must not import modules that are slow to load. */
import type { Command } from "commander";
import { fetchActivity } from "../../control/client.ts";
import { requireCheckout } from "../../system/paths.ts";
import { selectRun } from "../../view/run-lookup.ts";
import { buildStatusReport } from "../../view/status.ts";
import { formatStatusReport } from "../../view/status-text.ts";
import { writeLines } from "../print.ts";

export function defineCommand(command: Command): void {
  command
    .argument("[epic]", "default: the live run, or else the latest")
    .option("--json", "print JSON")
    .action(async (id: string | undefined, { json }: { readonly json?: true }) => {
      const { state, start } = selectRun(requireCheckout(process.cwd()), id);
      const status = buildStatusReport(state, Date.now(), state.hasExited ? undefined : await fetchActivity(start));
      writeLines(json ? [JSON.stringify(status)] : formatStatusReport(status, state, Date.now()));
    });
}
