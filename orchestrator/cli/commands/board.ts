/** `pi-swarm board`: attaches to a live run, or replays a finished one. */
import { registerHooks } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { type Command, Option } from "commander";
import { findPi } from "../../child/pi/installation.ts";
import { sendControlCommand } from "../../control/send-command.ts";
import { hasErrorCode, UserError } from "../../system/errors.ts";
import { requireCheckout } from "../../system/paths.ts";
import { TodoStore } from "../../todos/store.ts";
import { selectRun } from "../../view/run-lookup.ts";
import { runUntilInterrupted } from "../interrupt.ts";
import { hasInteractiveTerminal } from "../terminal.ts";

const TUI_PACKAGE = "@earendil-works/pi-tui";

export function defineCommand(command: Command): void {
  command
    .argument("[todo]", "an epic, or a todo to select (default: the live run, or else the latest)")
    .addOption(new Option("--in-run", "close when the run ends").hideHelp())
    .action(async (id: string | undefined, { inRun = false }: { readonly inRun?: boolean }) => {
      const checkout = requireCheckout(process.cwd());
      const run = selectRun(checkout, id);
      if (!hasInteractiveTerminal())
        throw new UserError("The board needs a terminal. Use `pi-swarm status` or `pi-swarm logs -f`.");
      const store = TodoStore.open(process.cwd());
      await runUntilInterrupted(async (signal) => {
        const { showBoard } = await importBoard();
        await showBoard({
          checkout,
          signal,
          run,
          isInRun: inRun,
          selectedTodoId: run.todo.summary.id === run.epic ? undefined : run.todo.summary.id,
          sendControlCommand: (controlCommand) =>
            sendControlCommand({ start: run.state.start ?? run.start, end: run.state.end }, store, controlCommand),
        });
      });
    });
}

/** `pi install` omits Pi's own packages, so pi-tui is resolved from the user's Pi installation. */
async function importBoard(): Promise<typeof import("../../view/board/render-loop.ts")> {
  const { packageDirectory } = await findPi();
  const parentURL = packageDirectory ? pathToFileURL(join(packageDirectory, "package.json")).href : import.meta.url;
  const hooks = registerHooks({
    resolve: (specifier, context, nextResolve) =>
      nextResolve(specifier, specifier === TUI_PACKAGE ? { ...context, parentURL } : context),
  });
  try {
    return await import("../../view/board/render-loop.ts");
  } catch (error) {
    if (!hasErrorCode(error, "ERR_MODULE_NOT_FOUND")) throw error;
    throw new UserError(
      `The board requires ${TUI_PACKAGE}, which this Pi installation does not provide. Install Pi with npm.`,
    );
  } finally {
    hooks.deregister();
  }
}
