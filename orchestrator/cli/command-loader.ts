/** Lazy loading of subcommands, so that a command does not pay the import time of the others. */
import type { Command } from "commander";

export interface CommandModule {
  defineCommand(command: Command): void;
}

export interface CommandEntry {
  readonly summary: string;
  readonly loadModule: () => Promise<CommandModule>;
}

export type CommandTable = Readonly<Record<string, CommandEntry>>;

/** Adds all `commands` to `program`. Only those in `namesToLoad` get their arguments, options and action. */
export async function registerCommands(
  program: Command,
  commands: CommandTable,
  namesToLoad: readonly string[],
): Promise<void> {
  for (const [name, { summary, loadModule }] of Object.entries(commands)) {
    const command = program.command(name).description(summary);
    if (namesToLoad.includes(name)) (await loadModule()).defineCommand(command);
  }
}
