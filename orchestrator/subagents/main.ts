/**
 * The process that runs one call of the `subagent` tool, so that Pi does not load the orchestrator and can crash safely.
 *
 * It receives one request on Node's IPC channel. A second message, or the closing of the channel, stops the tasks.
 */
import { once } from "node:events";
import { getErrorMessage, UserError } from "../system/errors.ts";
import { runTasks } from "./run-tasks.ts";
import type { ChainProgress, TasksResult } from "./tasks.ts";

export type TasksMessage =
  | { readonly type: "progress"; readonly chains: readonly ChainProgress[] }
  | { readonly type: "result"; readonly result: TasksResult }
  | { readonly type: "error"; readonly message: string };

/** It also resolves if Pi has exited. */
function sendMessage(message: TasksMessage): Promise<unknown> {
  return new Promise((resolve) => process.send?.(message, resolve));
}

const abortController = new AbortController();
const { signal } = abortController;
const firstMessage = once(process, "message");
process.once("message", () => process.on("message", () => abortController.abort()));
for (const event of ["disconnect", "SIGINT", "SIGTERM", "SIGHUP"]) process.on(event, () => abortController.abort());
const [request] = await firstMessage;
try {
  const result = await runTasks(request, (chains) => void sendMessage({ type: "progress", chains }), signal);
  await sendMessage({ type: "result", result });
} catch (error) {
  if (!signal.aborted && !(error instanceof UserError)) throw error;
  const message = signal.aborted ? "Stopped before any task began." : getErrorMessage(error);
  await sendMessage({ type: "error", message });
}
process.exit();
