import { join } from "node:path";
import { execa } from "execa";
import { ensureCacheEntry } from "./cache.ts";

/** Installs conda-forge `packages` into the cache entry `name`, and returns its `bin` directory. */
export async function installCondaPackages(name, ...packages) {
  const createEnvironment = (prefix) =>
    execa("micromamba", ["create", "-yq", "-p", prefix, "-c", "conda-forge", ...packages]);
  return join(await ensureCacheEntry(name, createEnvironment), "bin");
}

/** Installs PyPI packages into a new environment in the cache entry `name`, and returns its `bin` directory. */
export async function installPythonPackages(name, pythonVersion, ...pipArgs) {
  const prefix = await ensureCacheEntry(name, async (directory) => {
    await execa("micromamba", [
      "create",
      "-yq",
      "-p",
      directory,
      "-c",
      "conda-forge",
      `python=${pythonVersion}`,
      "pip",
    ]);
    await execa(join(directory, "bin/python"), ["-m", "pip", "install", "--quiet", "--no-compile", ...pipArgs]);
  });
  return join(prefix, "bin");
}
