// Installs pinned third-party packages into the cache. The benchmark reads their files as data.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { ensureCacheEntry } from "../../../support/cache.ts";

/** Returns the directory that holds the package's top-level modules. */
export function installPypiPackage(name, version) {
  const flags = ["--quiet", "--no-deps", "--no-compile"];
  return ensureCacheEntry(`pypi-${name}-${version}`, (directory) =>
    execa("python3", ["-m", "pip", "install", ...flags, "--target", directory, `${name}==${version}`]),
  );
}

/** Returns the package's root directory. */
export async function installNpmPackage(name, version) {
  const prefix = await ensureCacheEntry(`npm-${name}-${version}`, (directory) => {
    mkdirSync(directory);
    return execa("npm", ["install", "--prefix", directory, "--ignore-scripts", "--no-audit", `${name}@${version}`]);
  });
  return join(prefix, "node_modules", name);
}
