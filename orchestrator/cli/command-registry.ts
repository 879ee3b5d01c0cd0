/** The table of subcommands: the help summary of each, and the function that imports its module. */
import type { CommandTable } from "./command-loader.ts";

export const COMMANDS: CommandTable = {
  plan: {
    summary: "Generate an epic of todos from a goal, with the planner",
    loadModule: () => import("./commands/plan.ts"),
  },
  run: { summary: "Run an epic to verified commits, or resume it", loadModule: () => import("./commands/run.ts") },
  board: {
    summary: "Watch and control a live run, or replay a finished one",
    loadModule: () => import("./commands/board.ts"),
  },
  status: { summary: "Print the status of a run", loadModule: () => import("./commands/status.ts") },
  logs: { summary: "Print a todo's transcript, or a run's events", loadModule: () => import("./commands/logs.ts") },
  report: {
    summary: "Print the results of a run, with action items first",
    loadModule: () => import("./commands/report.ts"),
  },
  steer: {
    summary: "Send a message to a todo's child, or answer its question",
    loadModule: () => import("./commands/control.ts"),
  },
  kill: {
    summary: "Terminate a todo's child, and save its changes",
    loadModule: () => import("./commands/control.ts"),
  },
  retry: { summary: "Restart a todo of a live run", loadModule: () => import("./commands/control.ts") },
  pause: { summary: "Pause a run: it sends no new model requests", loadModule: () => import("./commands/control.ts") },
  resume: { summary: "Resume a paused run", loadModule: () => import("./commands/control.ts") },
  stop: { summary: "Stop a run; `run` continues it later", loadModule: () => import("./commands/control.ts") },
  todo: { summary: "Add, list and change todos", loadModule: () => import("./commands/todo.ts") },
  import: {
    summary: "Import todos from a beads file or a Markdown checklist",
    loadModule: () => import("./commands/import.ts"),
  },
  init: {
    summary: "Discover local model servers and select the models to use",
    loadModule: () => import("./commands/init.ts"),
  },
  doctor: { summary: "Check the machine and each role's model", loadModule: () => import("./commands/doctor.ts") },
  demo: { summary: "Run a small epic in a temporary repository", loadModule: () => import("./commands/demo.ts") },
  clean: {
    summary: "Remove workspaces and the artifacts of finished runs",
    loadModule: () => import("./commands/clean.ts"),
  },
  hub: { summary: "Watch and steer from a phone, or from another Pi", loadModule: () => import("./commands/hub.ts") },
  completion: {
    summary: "Print the completion script for bash, zsh or fish",
    loadModule: async () => (await import("./commands/completion.ts")).createCompletionCommand(COMMANDS),
  },
};
