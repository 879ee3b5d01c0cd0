/** `pi-swarm run --detach`: starts a run as a background process. */
import { detachRun } from "../../run/detach.ts";
import { getPid } from "../../system/identity.ts";
import { formatRunHeader } from "../../view/event-lines.ts";

/** Spawns the current command line without `--detach` in the background, and returns the lines to print. */
export async function startDetachedRun(checkout: string, epic: string, asJson: boolean): Promise<string[]> {
  const args = process.argv.slice(2).filter((arg) => arg !== "--detach");
  const { start, logPath, warnings } = await detachRun(checkout, epic, args);
  if (asJson) return [JSON.stringify(start)];
  return [
    ...formatRunHeader(epic, start.todos[0]?.title ?? "", start.terms),
    "",
    [`Running in the background, as process ${getPid(start.process)}.`, ...warnings].join(" "),
    "Watch:  pi-swarm board",
    "Stop:   pi-swarm stop",
    `Log:    ${logPath}`,
  ];
}
