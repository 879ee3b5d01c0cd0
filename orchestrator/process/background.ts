/** Starts a background command: as a systemd unit if a user manager is running, otherwise as a detached process. */
import { copyFileSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { UserError } from "../system/errors.ts";
import { resolvePackagePath } from "../system/paths.ts";
import { quoteShellArgument, toSingleLine } from "../system/text.ts";
import { getUserBusEnvironment, getUserUnitDirectory } from "./backends/systemd.ts";

export interface BackgroundOptions {
  readonly argv: readonly string[];
  readonly cwd: string;
  /** A private directory. Its path is the instance name of the unit, and it contains the startup script. */
  readonly directory: string;
  readonly logFile: string;
}

export interface BackgroundProcess {
  readonly pid: number;
  /** Messages for the user about restart and logout behavior. */
  readonly warnings: readonly string[];
  /** Prevents the command from being restarted. */
  cancel(): Promise<void>;
}

const UNIT_TEMPLATE = "pi-swarm@.service";
const UNIT_FILES = [UNIT_TEMPLATE, "pisw.slice"];

export async function startInBackground(options: BackgroundOptions): Promise<BackgroundProcess> {
  const command = `exec ${options.argv.map(quoteShellArgument).join(" ")} >>${quoteShellArgument(options.logFile)} 2>&1`;
  const hasUserManager = await runSystemctl("show-environment").then(Boolean, () => false);
  if (hasUserManager) return startUnit(options, command);
  const subprocess = execa("sh", ["-c", command], { cwd: options.cwd, detached: true, stdio: "ignore", reject: false });
  subprocess.nodeChildProcess.unref();
  const warnings = ["No systemd user manager is available, so the run is not restarted after a crash or a reboot."];
  return { pid: subprocess.pid ?? 0, warnings, cancel: async () => {} };
}

async function startUnit({ cwd, directory }: BackgroundOptions, command: string): Promise<BackgroundProcess> {
  // A unit does not inherit the shell's environment. That may contain API keys, so the script is private and is
  // removed when the run finishes.
  const exportLines = Object.entries(process.env)
    .filter(([name]) => /^[A-Za-z_]\w*$/.test(name))
    .map(([name, value = ""]) => `export ${name}=${quoteShellArgument(value)}`);
  const scriptFile = join(directory, "detached.sh");
  writeFileSync(scriptFile, [...exportLines, `cd ${quoteShellArgument(cwd)} || exit 1`, command, ""].join("\n"), {
    mode: 0o600,
  });

  const unitDirectory = getUserUnitDirectory();
  mkdirSync(unitDirectory, { recursive: true });
  for (const name of UNIT_FILES) copyFileSync(resolvePackagePath("systemd", name), join(unitDirectory, name));
  const { stdout: unit } = await execa("systemd-escape", ["--path", `--template=${UNIT_TEMPLATE}`, directory]);
  await runSystemctl("enable", unit);
  await runSystemctl("reset-failed", unit).catch(() => {});
  await runSystemctl("restart", unit);

  const lingerProperty = await execa("loginctl", ["show-user", `${process.getuid?.()}`, "--property=Linger"], {
    reject: false,
  });
  return {
    pid: Number(await runSystemctl("show", "--property=MainPID", "--value", unit)),
    warnings: [
      "systemd resumes the run after a crash or a reboot.",
      ...(lingerProperty.stdout === "Linger=no"
        ? ["The run stops while you are logged out, unless you run `loginctl enable-linger`."]
        : []),
    ],
    cancel: async (): Promise<void> => {
      await runSystemctl("disable", "--now", unit);
      rmSync(scriptFile, { force: true });
    },
  };
}

async function runSystemctl(...args: string[]): Promise<string> {
  const options = { env: getUserBusEnvironment(), reject: false, timeout: 120_000, stdin: "ignore" } as const;
  const { failed, stdout, stderr } = await execa("systemctl", ["--user", ...args], options);
  if (failed)
    throw new UserError(`\`systemctl --user ${args[0]}\` failed: ${toSingleLine(stderr)}. Run without --detach.`);
  return stdout;
}
