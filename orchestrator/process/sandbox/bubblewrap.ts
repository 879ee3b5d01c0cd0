/**
 * The sandbox: runs each command in bubblewrap, with the file system read-only except for listed directories.
 * It prevents accidental writes. It does not restrict reads or the network, so it is not a security boundary.
 */
import { mkdirSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import which from "which";
import { ignoreMissing } from "../../system/errors.ts";
import { toSingleLine } from "../../system/text.ts";

export interface SandboxPaths {
  readonly writable: readonly string[];
  /** Paths that are read-only even inside a writable directory, such as a checkout under /tmp. */
  readonly readOnly: readonly string[];
}

/** A separate PID namespace kills a command's daemons when it exits, and hides pi-swarm from `pkill node`. */
const BUBBLEWRAP_ARGS = "--ro-bind / / --dev-bind /dev /dev --unshare-pid --proc /proc --die-with-parent".split(" ");

/** The cache directory of each tool, relative to the home directory. */
const PACKAGE_CACHES: Readonly<Record<string, string>> = {
  sh: ".cache",
  npm: ".npm",
  pnpm: ".local/share/pnpm",
  yarn: ".yarn/berry",
  bun: ".bun/install/cache",
  uv: ".local/share/uv",
  cargo: ".cargo",
  go: "go/pkg",
  mvn: ".m2",
  java: ".gradle",
  dotnet: ".nuget",
};
const CACHE_VARIABLES = ["XDG_CACHE_HOME", "npm_config_cache", "UV_CACHE_DIR", "CARGO_HOME", "GOMODCACHE", "GOCACHE"];

/** Returns the reason if the sandbox does not work on this machine. */
export async function checkSandboxSupport(): Promise<string | undefined> {
  const result = await execa("bwrap", [...BUBBLEWRAP_ARGS, "true"], { reject: false, timeout: 20_000 });
  if (!result.failed) return undefined;
  return result.code === "ENOENT"
    ? "bubblewrap is not installed"
    : toSingleLine(result.stderr || "bubblewrap failed", 160);
}

/** Returns the arguments to prepend to a command. The deepest path takes precedence, and `writable` wins a tie. */
export function buildSandboxArgs({ writable, readOnly }: SandboxPaths): string[] {
  const buildMounts = (flag: string, paths: readonly string[]): (readonly [string, string, string])[] =>
    paths
      .flatMap((path) => ignoreMissing(() => realpathSync.native(path)) ?? [])
      .map((realPath) => [flag, realPath, realPath]);
  const allMounts = [
    // The -try flags are required because a local directory may not exist on a cluster node.
    ...buildMounts("--ro-bind-try", [homedir(), ...readOnly]),
    ...buildMounts("--bind-try", ["/tmp", "/var/tmp", ...writable]),
  ];
  return ["bwrap", ...BUBBLEWRAP_ARGS, ...allMounts.sort((a, b) => a[1].length - b[1].length).flat(), "--"];
}

/** Returns the cache directories of the installed package managers. Creates them, since a sandboxed command cannot. */
export function ensurePackageCaches(): string[] {
  const caches = Object.entries(PACKAGE_CACHES).flatMap(([tool, cache]) =>
    which.sync(tool, { nothrow: true }) ? [join(homedir(), cache)] : [],
  );
  for (const cache of caches) mkdirSync(cache, { recursive: true });
  return [...caches, ...CACHE_VARIABLES.flatMap((name) => process.env[name] || [])];
}
