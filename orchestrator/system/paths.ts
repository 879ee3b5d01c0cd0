/** Resolves the paths of the package, Pi's agent directory, the user's checkout and pi-swarm's state directory. */
import { existsSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { UserError } from "./errors.ts";

/** Environment variable with the package directory of the Pi that started this command, which may not be on PATH. */
export const HOST_PI_VARIABLE = "PI_SWARM_HOST_PI";

/** Resolves `segments` against the package root, whether this module runs from source or from the bundle. */
export function resolvePackagePath(...segments: string[]): string {
  const root = findUp(import.meta.dirname, "package.json");
  if (root === undefined) throw new Error(`No package.json above ${import.meta.dirname}`);
  return join(root, ...segments);
}

export function getAgentDirectory(): string {
  return resolve(expandHome(process.env.PI_CODING_AGENT_DIR || "~/.pi/agent"));
}

export function getStateDirectory(): string {
  return resolve(process.env.XDG_STATE_HOME || expandHome("~/.local/state"), "pi-swarm");
}

/** Returns the root of the git checkout that contains `cwd`, without spawning git. */
export function findCheckout(cwd: string): string | undefined {
  return findUp(realpathSync(cwd), ".git");
}

export function requireCheckout(cwd: string): string {
  const checkout = findCheckout(cwd);
  if (checkout !== undefined) return checkout;
  throw new UserError(`${cwd} is not in a git repository. Change to your project's directory, or run \`git init\`.`);
}

export function expandHome(path: string): string {
  return path.replace(/^~(?=$|\/)/, () => homedir());
}

/** Replaces the home directory prefix of an absolute `path` with `~`. Returns any other string unchanged. */
export function abbreviateHome(path: string): string {
  return isAbsolute(path) && isWithin(homedir(), path) ? `~${path.slice(homedir().length)}` : path;
}

/** Whether `path` is `directory` or a descendant of it. Symbolic links are not resolved. */
export function isWithin(directory: string, path: string): boolean {
  const relativePath = relative(directory, path);
  return relativePath.split(sep)[0] !== ".." && !isAbsolute(relativePath);
}

/** Returns the nearest directory, among `start` and its ancestors, that contains an entry `name`. */
export function findUp(start: string, name: string): string | undefined {
  for (let directory = start; ; directory = dirname(directory)) {
    if (existsSync(join(directory, name))) return directory;
    if (directory === dirname(directory)) return undefined;
  }
}
