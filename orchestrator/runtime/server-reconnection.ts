/** Adds the servers that were unreachable at startup, once their health check passes. */
import { setTimeout as sleep } from "node:timers/promises";
import { fetchServerHealth } from "../models/probe/index.ts";
import type { UnavailableRoute } from "../models/roles.ts";
import type { Launcher } from "../process/launcher.ts";
import { getErrorMessage } from "../system/errors.ts";
import type { AgentRuntime } from "./agent-runtime.ts";

const POLL_INTERVAL_MS = 1000;

/** A server that responds but cannot be used is reported to `onNotice`, and the run continues. */
export async function reconnectServers(
  { roles, inference }: Pick<AgentRuntime, "roles" | "inference">,
  launcher: Launcher,
  onNotice: (text: string) => void,
  signal: AbortSignal,
): Promise<void> {
  const reconnect = async ({ model, probeCapabilities }: UnavailableRoute): Promise<void> => {
    try {
      do await sleep(POLL_INTERVAL_MS, undefined, { signal });
      while ((await fetchServerHealth(model)) !== "up");
      await launcher.assertReachable([model.baseUrl]);
      await inference.addServer(model, await probeCapabilities(), signal);
    } catch (error) {
      if (!signal.aborted) onNotice(`${getErrorMessage(error)} This run goes on without it.`);
    }
  };
  const routes = roles.all.flatMap(({ unavailableRoutes }) => unavailableRoutes);
  await Promise.all(new Map(routes.map((route) => [route.model, route])).values().map(reconnect));
}
