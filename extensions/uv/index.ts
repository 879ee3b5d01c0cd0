/** Prepends the uv shims to Pi's PATH. The bash tool and `!` commands inherit it, with the user's shell settings. */
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { prependShims } from "../../orchestrator/process/shims.ts";

export default function registerUvExtension(pi: ExtensionAPI): void {
  let originalPath: string | undefined;
  pi.on("session_start", () => {
    originalPath = process.env.PATH ?? "";
    process.env.PATH = prependShims(originalPath);
  });
  // Restore PATH, so that disabling the extension takes effect on /reload.
  pi.on("session_shutdown", () => {
    if (originalPath !== undefined) process.env.PATH = originalPath;
  });
}
