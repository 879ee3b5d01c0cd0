/** Registers /swarm and the `subagent` tool. Both use subprocesses, and their code is imported on first use. */

import { delimiter } from "node:path";
import { type ExtensionAPI, getPackageDir } from "@earendil-works/pi-coding-agent";
import { Text } from "@earendil-works/pi-tui";
import { HOST_PI_VARIABLE, resolvePackagePath } from "../../orchestrator/system/paths.ts";
import { formatCount, sanitizeText } from "../../orchestrator/system/text.ts";
import { registerSlashCommand } from "../shared/slash-commands.ts";
import { renderToolCall } from "../shared/tool-call-renderer.ts";
import { BackgroundJobs, MESSAGE_TYPE } from "./background-jobs.ts";
import { DESCRIPTION, normalizeArguments, PARAMETERS } from "./parameters.ts";

/** Delays the search for active runs until Pi has started. */
const WATCH_DELAY_MS = 500;

export default function registerSwarmExtension(pi: ExtensionAPI): void {
  let backgroundJobs = new BackgroundJobs(pi);
  let watchTimer: NodeJS.Timeout | undefined;

  pi.registerTool({
    name: "subagent",
    label: "Subagent",
    description: DESCRIPTION,
    parameters: PARAMETERS,
    prepareArguments: normalizeArguments,
    execute: async (_callId, args, signal, _onUpdate, ctx) => {
      const text = await (await import("./subagent.ts")).executeSubagentTool(backgroundJobs, args, signal, ctx);
      return { content: [{ type: "text", text }], details: undefined };
    },
    renderCall: (args, theme) => {
      const { tasks, chain } = normalizeArguments(args);
      const subject =
        tasks.length === 1 ? tasks[0]?.task : `${formatCount(tasks.length, "task")}${chain ? " in a chain" : ""}`;
      return renderToolCall(theme, "subagent", subject ?? "");
    },
  });

  registerSlashCommand(pi, "swarm", {
    description: "Plan, run, watch or stop a swarm",
    argumentCompletions: ["plan", "run", "status", "stop"],
    run: async (args, ctx) => (await import("./command.ts")).runSwarmCommand(backgroundJobs, args, ctx),
  });

  // The default Markdown renderer would join the lines of a todo tree or a run summary.
  pi.registerMessageRenderer(MESSAGE_TYPE, ({ content }) => new Text(sanitizeText(String(content)), 1, 0));

  pi.on("session_start", (_event, ctx) => {
    addCliToPath();
    if (!ctx.hasUI) return;
    // `backgroundJobs` may be reassigned for the next session before the import resolves.
    const sessionJobs = backgroundJobs;
    watchTimer = setTimeout(() => {
      import("./watch.ts")
        .then(({ watchRuns }) => watchRuns(sessionJobs, ctx))
        .catch((error: unknown) => sessionJobs.reportError(ctx, error));
    }, WATCH_DELAY_MS).unref();
  });
  pi.on("session_shutdown", async () => {
    clearTimeout(watchTimer);
    await backgroundJobs.close();
    backgroundJobs = new BackgroundJobs(pi);
  });
}

/** Appends bin/ to PATH. `pi install` links no executables, but skills and suggested commands invoke `pi-swarm`. */
function addCliToPath(): void {
  const directories = process.env.PATH ? process.env.PATH.split(delimiter) : [];
  process.env.PATH = [...new Set([...directories, resolvePackagePath("bin")])].join(delimiter);
  process.env[HOST_PI_VARIABLE] = getPackageDir();
}
