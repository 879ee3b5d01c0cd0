/** `pi-swarm clean`: removes workspaces and the artifacts of finished runs. */
import type { Command } from "commander";
import { cleanUpRuns } from "../../run/clean.ts";
import { requireCheckout } from "../../system/paths.ts";

export function defineCommand(command: Command): void {
  command
    .option("--all", "also remove unlanded changes, journals and transcripts")
    .action(async ({ all = false }: { readonly all?: boolean }) => {
      console.log((await cleanUpRuns(requireCheckout(process.cwd()), { removesUnlandedWork: all })).join("\n"));
    });
}
