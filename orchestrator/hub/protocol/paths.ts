/** Paths of the hub's files. The directory's mode of 0700 is the only access control on the Unix socket. */
import { join } from "node:path";
import { getStateDirectory } from "../../system/paths.ts";

export function getHubPath(entry: "" | "socket" | "lock" | "devices.json" | "hub.log" = ""): string {
  return join(getStateDirectory(), "hub", entry);
}
