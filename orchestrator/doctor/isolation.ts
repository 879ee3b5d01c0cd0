/** Checks how children are isolated: resource limits and the sandbox. A run requires neither, so these only warn. */
import type { Backend } from "../process/backends/backend.ts";
import type { Finding } from "./finding.ts";

/** The check names that `doctor` prints and that `doctor --json` serializes. */
export const LIMITS_CHECK = "caps";
const SANDBOX_CHECK = "fence";

const IS_LINUX = process.platform === "linux";

const INSTALL_BUBBLEWRAP_FIX =
  "Install bubblewrap, for example with `apt install bubblewrap` or `dnf install bubblewrap`.";
const ALLOW_NAMESPACES_FIX =
  "bubblewrap requires unprivileged user namespaces. Allow them in the container's options, or on Ubuntu with an " +
  "AppArmor profile for bwrap.";

export function diagnoseResourceLimits(backend: Backend): Finding {
  const finding = { check: LIMITS_CHECK, text: backend.describeLimits() };
  const fix = backend.limitEnforcementFix;
  return fix === undefined ? { ...finding, status: "ok" } : { ...finding, status: "warning", fix };
}

export function diagnoseSandbox(unavailableReason: string | undefined): Finding {
  if (unavailableReason === undefined)
    return { check: SANDBOX_CHECK, status: "ok", text: "commands cannot write to your checkout or home directory" };
  const cause = IS_LINUX ? unavailableReason : "the sandbox requires Linux";
  const text = `a child's commands run without a sandbox, with your write permissions (${cause})`;
  const fix = unavailableReason.includes("not installed") ? INSTALL_BUBBLEWRAP_FIX : ALLOW_NAMESPACES_FIX;
  return { check: SANDBOX_CHECK, status: "warning", text, ...(IS_LINUX && { fix }) };
}
