/** The entry point of `pi-swarm`: loads the requested subcommand, runs it, and maps errors to exit codes. */
import { Command, CommanderError } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { hasErrorCode, UserError } from "../system/errors.ts";
import { sanitizeText } from "../system/text.ts";
import { registerCommands } from "./command-loader.ts";
import { COMMANDS } from "./command-registry.ts";

const program = new Command("pi-swarm")
  .description(manifest.description)
  .version(manifest.version)
  .exitOverride()
  .showHelpAfterError("Add --help to see the usage.");

// A closed pipe (as with `| head`) or a closed terminal must not terminate a run.
process.stdout.on("error", (error) => {
  if (!hasErrorCode(error, "EPIPE", "EIO")) throw error;
});

try {
  // The subcommand is the first argument, or the second in `pi-swarm help <command>`.
  await registerCommands(program, COMMANDS, process.argv.slice(2, 4));
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : 2;
  } else if (error instanceof UserError || hasErrorCode(error, "EACCES", "ENOSPC", "EROFS", "EDQUOT")) {
    console.error(`pi-swarm: ${sanitizeText((error as Error).message)}`);
    process.exitCode = 2;
  } else {
    throw error;
  }
}
