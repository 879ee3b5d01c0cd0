/** Implements `hub install`: registers the hub with the user's service manager, to start now and at every login. */
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { getUserBusEnvironment, getUserUnitDirectory } from "../../process/backends/systemd.ts";
import { UserError } from "../../system/errors.ts";
import { expandHome, resolvePackagePath } from "../../system/paths.ts";
import { quoteShellArgument, toSingleLine } from "../../system/text.ts";
import { getHubPath } from "../protocol/paths.ts";

export interface ServiceDefinition {
  /** File contents, keyed by path. */
  readonly files: Readonly<Record<string, string>>;
  /** Stops and disables the service. May fail if the service was never started. */
  readonly stopCommand: readonly string[];
  readonly startCommands: readonly (readonly string[])[];
}

const SYSTEMD_UNIT_NAME = "pi-swarm-hub.service";
const LAUNCHD_LABEL = "pi-swarm.hub";
/**
 * A service does not inherit the shell's environment. These path and locale variables are copied, and API keys are not.
 */
const INHERITED_VARIABLE_PATTERN = /^(PATH|LANG|XDG_(STATE|CONFIG|CACHE)_HOME|PI_CODING_AGENT_(SESSION_)?DIR)$/;

/** `flags` are passed to `pi-swarm hub`. */
export function buildServiceDefinition(platform: NodeJS.Platform, flags: readonly string[]): ServiceDefinition {
  const argv = [process.execPath, resolvePackagePath("bin/pi-swarm.js"), "hub", ...flags];
  const env = Object.entries(process.env).filter((entry): entry is [string, string] =>
    INHERITED_VARIABLE_PATTERN.test(entry[0]),
  );
  return platform === "darwin" ? buildLaunchdAgent(argv, env) : buildSystemdUnit(argv, env);
}

export async function installService({ files, stopCommand, startCommands }: ServiceDefinition): Promise<void> {
  mkdirSync(getHubPath(), { recursive: true, mode: 0o700 });
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
  }
  await tryRunCommand(stopCommand);
  for (const argv of startCommands) {
    const errorMessage = await tryRunCommand(argv);
    if (errorMessage === undefined) continue;
    throw new UserError(
      `Wrote ${Object.keys(files)[0]}, but \`${argv.map(quoteShellArgument).join(" ")}\` failed: ${errorMessage}\n` +
        "Run this again from a login session that has a service manager, or run `pi-swarm hub` yourself.",
    );
  }
}

export async function uninstallService({ files, stopCommand }: ServiceDefinition): Promise<void> {
  await tryRunCommand(stopCommand);
  for (const path of Object.keys(files)) rmSync(path, { force: true });
}

/** Returns the error message if the command fails, and undefined if it succeeds. */
async function tryRunCommand([program = "", ...args]: readonly string[]): Promise<string | undefined> {
  const result = await execa(program, args, { env: getUserBusEnvironment(), reject: false, stdin: "ignore" });
  return result.failed ? toSingleLine(result.stderr || result.originalMessage || "no error output") : undefined;
}

/** The unit file is identical on all machines. Machine-specific values go in a drop-in. */
function buildSystemdUnit(argv: readonly string[], env: readonly [string, string][]): ServiceDefinition {
  const unitFile = join(getUserUnitDirectory(), SYSTEMD_UNIT_NAME);
  const quoteUnitValue = (value: string): string => JSON.stringify(value).replaceAll("%", "%%");
  const dropIn = [
    "# Written by `pi-swarm hub install`.",
    "[Service]",
    ...env.map(([name, value]) => `Environment=${quoteUnitValue(`${name}=${value}`)}`),
    "ExecStart=",
    // The `:` prefix disables systemd's environment variable expansion.
    `ExecStart=${argv.map((argument, index) => quoteUnitValue(index === 0 ? `:${argument}` : argument)).join(" ")}`,
  ];
  const buildSystemctlCommand = (...args: string[]): string[] => ["systemctl", "--user", ...args];
  return {
    files: {
      [unitFile]: readFileSync(resolvePackagePath("systemd", SYSTEMD_UNIT_NAME), "utf8"),
      [`${unitFile}.d/install.conf`]: `${dropIn.join("\n")}\n`,
    },
    stopCommand: buildSystemctlCommand("disable", "--now", SYSTEMD_UNIT_NAME),
    startCommands: [
      buildSystemctlCommand("daemon-reload"),
      buildSystemctlCommand("enable", "--now", SYSTEMD_UNIT_NAME),
    ],
  };
}

function buildLaunchdAgent(argv: readonly string[], env: readonly [string, string][]): ServiceDefinition {
  const file = expandHome(`~/Library/LaunchAgents/${LAUNCHD_LABEL}.plist`);
  const domain = `gui/${process.getuid?.()}`;
  const formatPlistString = (value: string): string =>
    `<string>${value.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`)}</string>`;
  const plist = `<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
  <key>Label</key>${formatPlistString(LAUNCHD_LABEL)}
  <key>ProgramArguments</key><array>${argv.map(formatPlistString).join("")}</array>
  <key>EnvironmentVariables</key><dict>${env.map(([name, value]) => `<key>${name}</key>${formatPlistString(value)}`).join("")}</dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>StandardOutPath</key>${formatPlistString(getHubPath("hub.log"))}
  <key>StandardErrorPath</key>${formatPlistString(getHubPath("hub.log"))}
</dict>
</plist>
`;
  return {
    files: { [file]: plist },
    stopCommand: ["launchctl", "bootout", domain, file],
    startCommands: [["launchctl", "bootstrap", domain, file]],
  };
}
