/** Builds the environment of children and their commands: the user's environment without paths into the checkout. */
import { realpathSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { isWithin } from "../system/paths.ts";
import { getUserBusEnvironment } from "./backends/systemd.ts";
import { getParallelismVariables, type ResourceLimits } from "./limits.ts";
import { prependShims } from "./shims.ts";

export type Environment = Readonly<Record<string, string>>;

export interface CommandEnvironmentOptions {
  readonly workspacePath: string;
  readonly tmpDir: string;
  readonly limits: ResourceLimits;
  readonly gitSettings: readonly (readonly [key: string, value: string])[];
}

/** Set in every process that a child starts, to prevent nested runs. */
export const CHILD_VARIABLE = "PI_SWARM_CHILD";

/** Disables prompts, pagers and editors, which would block an unattended process. */
export const NON_INTERACTIVE_ENVIRONMENT: Environment = {
  GIT_TERMINAL_PROMPT: "0",
  GIT_EDITOR: "true",
  GIT_SEQUENCE_EDITOR: "true",
  GIT_PAGER: "cat",
  GCM_INTERACTIVE: "never",
  SSH_ASKPASS_REQUIRE: "never",
  PAGER: "cat",
};

/** Variables that bind git to one repository, or describe the test run or terminal that started pi-swarm. */
const NEVER_INHERITED = /^(GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|PREFIX)|NODE_TEST_CONTEXT|FORCE_COLOR|GPG_TTY)$/;
const ALWAYS_INHERITED = /^(HOME|XDG_\w+|GIT_CONFIG\w*)$/;

/** A PATH, VIRTUAL_ENV or PYTHONPATH that points into the checkout would make checks test the wrong code. */
export function getInheritedEnvironment(checkout: string): Environment {
  const env: Record<string, string> = {};
  for (const [name, value = ""] of Object.entries(process.env)) {
    const retainedParts = value
      .split(delimiter)
      .filter((part) => ALWAYS_INHERITED.test(name) || !resolvesWithin(checkout, part));
    if (retainedParts.length > 0 && !NEVER_INHERITED.test(name)) env[name] = retainedParts.join(delimiter);
  }
  return { ...env, ...NON_INTERACTIVE_ENVIRONMENT, ...getUserBusEnvironment() };
}

export function buildCommandEnvironment(
  inherited: Environment,
  { workspacePath, tmpDir, limits, gitSettings }: CommandEnvironmentOptions,
): Environment {
  const projectBinDirectories = [join(workspacePath, ".venv/bin"), join(workspacePath, "node_modules/.bin")];
  return {
    ...inherited,
    ...getParallelismVariables(limits),
    PATH: [...projectBinDirectories, prependShims(inherited.PATH ?? "")].join(delimiter),
    TMPDIR: tmpDir,
    CI: "true",
    NO_COLOR: "1",
    [CHILD_VARIABLE]: "1",
    ...buildGitConfigVariables(inherited, gitSettings),
  };
}

/** Appends `settings` to the GIT_CONFIG_* entries that `inherited` already contains. */
function buildGitConfigVariables(
  inherited: Environment,
  settings: CommandEnvironmentOptions["gitSettings"],
): Environment {
  const inheritedCount = Number(inherited.GIT_CONFIG_COUNT ?? 0);
  const variables = settings.flatMap(([key, value], index) => [
    [`GIT_CONFIG_KEY_${inheritedCount + index}`, key],
    [`GIT_CONFIG_VALUE_${inheritedCount + index}`, value],
  ]);
  return { ...Object.fromEntries(variables), GIT_CONFIG_COUNT: String(inheritedCount + settings.length) };
}

function resolvesWithin(directory: string, path: string): boolean {
  if (!isAbsolute(path)) return false;
  try {
    return isWithin(directory, path) || isWithin(directory, realpathSync.native(path));
  } catch {
    return false;
  }
}
