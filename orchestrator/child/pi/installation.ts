/** Finds the Pi for children. The first that is recent enough wins: the Pi that hosts this process, PATH, a dependency. */
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import which from "which";
import * as z from "zod";
import { UserError } from "../../system/errors.ts";
import { findUp, HOST_PI_VARIABLE, resolvePackagePath } from "../../system/paths.ts";

export interface PiInstallation {
  /** The command line that starts Pi. */
  readonly argv: readonly string[];
  readonly version: string;
  /** Undefined if Pi is a compiled executable, or is started by a wrapper script. */
  readonly packageDirectory: string | undefined;
}

const PI_PACKAGE = "@earendil-works/pi-coding-agent";
const MIN_PI_VERSION = "1.12.0";

const PackageManifest = z.object({
  name: z.literal(PI_PACKAGE),
  version: z.string(),
  bin: z.object({ pi: z.string() }),
});

export async function findPi(): Promise<PiInstallation> {
  const installationOnPath = await findPiOnPath();
  const dependencyRoot = findUp(resolvePackagePath(), join("node_modules", PI_PACKAGE));
  const hostPiDirectory = process.env[HOST_PI_VARIABLE];
  const installations = [
    hostPiDirectory ? readPiInstallation(hostPiDirectory) : undefined,
    installationOnPath,
    dependencyRoot ? readPiInstallation(join(dependencyRoot, "node_modules", PI_PACKAGE)) : undefined,
  ].filter((pi) => pi !== undefined);
  const supported = installations.find((pi) => pi.version.localeCompare(MIN_PI_VERSION, "en", { numeric: true }) >= 0);
  if (supported) return supported;
  const cause = installations[0]
    ? `the installed version is ${installations[0].version}`
    : "no `pi` executable is on PATH";
  throw new UserError(
    `pi-swarm needs Pi ${MIN_PI_VERSION} or newer, and ${cause}. Run \`npm install -g ${PI_PACKAGE}\`.`,
  );
}

async function findPiOnPath(): Promise<PiInstallation | undefined> {
  const executable = await which("pi", { nothrow: true });
  if (executable === null) return undefined;
  // Reading the manifest avoids starting Pi to get its version.
  const packageDirectory = findUp(dirname(realpathSync(executable)), "package.json");
  const installation = packageDirectory && readPiInstallation(packageDirectory);
  if (installation) return installation;
  const { stdout } = await execa(executable, ["--version"], { reject: false, timeout: 20_000, stdin: "ignore" });
  const version = /\d+\.\d+\.\d+/.exec(stdout)?.[0];
  return version === undefined ? undefined : { argv: [executable], version, packageDirectory: undefined };
}

function readPiInstallation(packageDirectory: string): PiInstallation | undefined {
  const { data } = PackageManifest.safeParse(JSON.parse(readFileSync(join(packageDirectory, "package.json"), "utf8")));
  // A compiled Pi includes the manifest, but not the script that `bin.pi` names.
  if (!data || !existsSync(join(packageDirectory, data.bin.pi))) return undefined;
  return { argv: [process.execPath, join(packageDirectory, data.bin.pi)], version: data.version, packageDirectory };
}
