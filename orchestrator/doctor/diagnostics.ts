/** Runs the `doctor` checks in order. Each opens what a run would, and a failure skips only its dependent checks. */
import { join } from "node:path";
import { createAgentDirectory } from "../child/pi/agent-directory.ts";
import { findPi, type PiInstallation } from "../child/pi/installation.ts";
import { ChildPool } from "../child/pi/process-pool.ts";
import { Git } from "../git/git.ts";
import { Repository, requireSupportedGitVersion } from "../git/repository.ts";
import { formatModelName } from "../models/model.ts";
import { readModes } from "../models/modes.ts";
import { readProviders } from "../models/setup/models-file.ts";
import { isRemoteBackend } from "../process/backends/registry.ts";
import { CHILD_VARIABLE, getInheritedEnvironment } from "../process/environment.ts";
import type { Launcher } from "../process/launcher.ts";
import { checkSandboxSupport } from "../process/sandbox/bubblewrap.ts";
import { resolveReachableRoles } from "../runtime/agent-runtime.ts";
import { openLauncher } from "../runtime/execution-resources.ts";
import { loadSettings, type Settings } from "../settings/settings.ts";
import { findCheckout } from "../system/paths.ts";
import { formatList } from "../system/text.ts";
import { resolveProjectCheck } from "../verification/project-check.ts";
import { createFailedFinding, type Finding, type FindingReporter } from "./finding.ts";
import { diagnoseResourceLimits, diagnoseSandbox, LIMITS_CHECK } from "./isolation.ts";
import { diagnoseModel } from "./model-diagnostics.ts";
import { startAndDiagnoseBackend } from "./remote-node.ts";

export interface DiagnosticOptions {
  readonly cwd: string;
  /** Settings from the command line. */
  readonly flags: Readonly<Record<string, unknown>>;
  readonly reportFinding: FindingReporter;
  /** Called at each step of a model's smoke test, which can take minutes. */
  readonly onProgress: (text: string) => void;
  readonly signal: AbortSignal;
}

interface DiagnosticResources {
  readonly directory: string;
  readonly pi: PiInstallation;
  readonly settings: Settings;
  readonly launcher: Launcher;
}

export async function runDiagnostics(options: DiagnosticOptions): Promise<void> {
  const { cwd, flags, reportFinding, signal } = options;
  const checkout = findCheckout(cwd);
  const directory = checkout ?? cwd;
  const failedChecks: string[] = [];

  /** Reports the result of `describe`, or the error of `open`. Returns the opened value, or undefined on failure. */
  async function runCheck<T>(
    name: string,
    open: () => T | Promise<T>,
    describe: (value: T) => string | Finding,
  ): Promise<T | undefined> {
    try {
      const value = await open();
      const description = describe(value);
      reportFinding(typeof description === "string" ? { check: name, status: "ok", text: description } : description);
      return value;
    } catch (error) {
      signal.throwIfAborted();
      reportFinding(createFailedFinding(name, error));
      failedChecks.push(name);
      return undefined;
    }
  }
  const skipCheck = (name: string, ...dependencies: string[]): undefined => {
    const text = `fix ${dependencies.filter((dependency) => failedChecks.includes(dependency)).join(" and ")} first`;
    reportFinding({ check: name, status: "skipped", text });
  };

  // bin/pi-swarm.js has already rejected an unsupported Node version.
  reportFinding({ check: "node", status: "ok", text: `${process.versions.node} at ${process.execPath}` });
  const pi = await runCheck(
    "pi",
    findPi,
    ({ version, packageDirectory, argv }) => `${version} at ${packageDirectory ?? argv[0]}`,
  );
  const gitVersion = await runCheck(
    "git",
    () => requireSupportedGitVersion(new Git({ cwd, env: getInheritedEnvironment(directory) })),
    String,
  );
  const settings = await runCheck(
    "settings",
    () => loadSettings(directory, flags),
    () => "valid",
  );
  const modes = await runCheck(
    "modes",
    () => {
      // Pi ignores an unreadable models file, so the error would otherwise appear only as a missing model.
      readProviders();
      return readModes(checkout);
    },
    ({ file, modes }) => (modes.size > 0 ? `${formatList([...modes.keys()])} in ${file}` : "none yet"),
  );
  if (gitVersion && settings) {
    await runCheck(
      "project",
      () => diagnoseProject(checkout, settings),
      (finding) => finding,
    );
  } else skipCheck("project", "git", "settings");
  // A remote backend's sandbox is checked on its first node instead.
  if (!(settings && isRemoteBackend(settings.launcher))) reportFinding(diagnoseSandbox(await checkSandboxSupport()));

  await using launcher = settings
    ? await runCheck(
        LIMITS_CHECK,
        () => openLauncher(settings, [directory, ...(pi?.argv ?? [])]),
        ({ backend }) => diagnoseResourceLimits(backend),
      )
    : skipCheck(LIMITS_CHECK, "settings");
  if (launcher && !(await startAndDiagnoseBackend(launcher.backend, reportFinding, signal))) {
    reportFinding({ check: "coder", status: "skipped", text: `it requires a running ${launcher.backend.kind} job` });
  } else if (pi && settings && modes && launcher) {
    await diagnoseRoles(options, { directory, pi, settings, launcher });
  } else skipCheck("coder", "pi", "settings", "modes", LIMITS_CHECK);
}

async function diagnoseProject(checkout: string | undefined, settings: Settings): Promise<Finding> {
  const warning = { check: "project", status: "warning" } as const;
  if (checkout === undefined) {
    return {
      ...warning,
      text: "the current directory is not in a git repository",
      fix: "Run epics from your project's directory.",
    };
  }
  const repository = await Repository.open(checkout, getInheritedEnvironment(checkout));
  if ((await repository.resolveCommit("HEAD")) === undefined) {
    return { ...warning, status: "failed", text: `${checkout} has no commit`, fix: "Commit the project's files." };
  }
  const command = resolveProjectCheck(settings, checkout);
  if (command) return { ...warning, status: "ok", text: `${checkout}, checked with \`${command}\`` };
  const fix = 'Set "verify" in .pi/swarm.json to the command that runs its tests.';
  return {
    ...warning,
    text: `${checkout} has no project check, so only the checks of individual todos would run`,
    fix,
  };
}

async function diagnoseRoles(
  options: DiagnosticOptions,
  { directory, pi, settings, launcher }: DiagnosticResources,
): Promise<void> {
  const { reportFinding, signal } = options;
  const agentDir = join(launcher.sharedTempDirectory, "agent");
  const env = { ...getInheritedEnvironment(directory), [CHILD_VARIABLE]: "1" };
  await using children = new ChildPool({ pi, launcher, agentDir, env });
  const unresolvedRoleFindings: Finding[] = [];
  try {
    const defaultModelName = createAgentDirectory(agentDir);
    const onFailure = (role: string, error: unknown): void =>
      void unresolvedRoleFindings.push(createFailedFinding(role, error));
    const request = { checkout: directory, settings, taggedRoleNames: [], onFailure };
    const roles = await resolveReachableRoles({ children, launcher, defaultModelName }, request, signal);
    const findingsByRoute = new Map<string, Finding>();
    for (const role of roles.all) {
      for (const route of role.routes) {
        const name = formatModelName(route.model);
        const key = JSON.stringify([name, route.thinkingLevel, role.extensions]);
        const previousFinding = findingsByRoute.get(key);
        if (previousFinding === undefined) {
          const onProgress = (text: string): void => options.onProgress(`${name}: ${text}`);
          const finding = await diagnoseModel({
            role: { ...role, routes: [route] },
            settings,
            launcher,
            children,
            onProgress,
            signal,
          });
          findingsByRoute.set(key, finding);
          reportFinding(finding);
        } else {
          const notice = role.name === "planner" ? roles.singleModelNotice : undefined;
          const text = notice ?? `${name}, the same model as ${previousFinding.check}`;
          reportFinding({ check: role.name, status: previousFinding.status === "failed" ? "skipped" : "ok", text });
        }
      }
    }
    for (const finding of unresolvedRoleFindings) reportFinding(finding);
    for (const text of roles.warnings) reportFinding({ check: "pool", status: "warning", text });
  } catch (error) {
    signal.throwIfAborted();
    // The other roles default to the coder role, so they cannot be resolved without it.
    reportFinding(createFailedFinding("coder", error));
  }
}
