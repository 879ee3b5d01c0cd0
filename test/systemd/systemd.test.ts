// Runs the scenarios under this machine's systemd user manager if there is one, and otherwise in a QEMU guest.
import { realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { PACKAGE_ROOT } from "../support/test-fixture.ts";

const SCENARIO_COMMAND = [process.execPath, join(import.meta.dirname, "scenarios.ts")];
const hasUserManager = !(await execa("systemctl", ["--user", "show-environment"], { reject: false })).failed;

/** Returns the arguments that run a command in a guest, after running `setup` there as root. */
function buildGuestPrefix(setup = ":") {
  const requiredPaths = [
    PACKAGE_ROOT,
    realpathSync(join(PACKAGE_ROOT, "node_modules")),
    dirname(dirname(process.execPath)),
  ];
  const sharedPaths = requiredPaths.filter((path) => path !== "/usr" && !path.startsWith(`${PACKAGE_ROOT}/`));
  return [
    join(import.meta.dirname, "guest"),
    ...sharedPaths.flatMap((path) => ["--share", path]),
    "--setup",
    setup,
    "--",
  ];
}

async function expectScenariosToPass(commandPrefix, scenarioNames) {
  const [program, ...args] = [...commandPrefix, ...SCENARIO_COMMAND, ...scenarioNames];
  const { stdout, all } = await execa(program, args, { reject: false, all: true, env: { GUEST_TIMEOUT: "1700" } });
  expect(stdout.split("\n"), all).toEqual(scenarioNames.map((name) => `passed ${name}`));
}

test.concurrent("children have resource limits and are killed with their run, and a detached run resumes", () =>
  expectScenariosToPass(hasUserManager ? [] : buildGuestPrefix(), [
    "resourceLimits",
    "orchestratorKill",
    "detachedRun",
  ]));

// The controllers can be disabled only in a guest.
test.concurrent.skipIf(hasUserManager)(
  "a controller that is not delegated is detected, and the hub runs as a service",
  () => {
    const dropInDirectory = "/etc/systemd/system/user-1000.slice.d";
    const setup = `mkdir -p ${dropInDirectory}; printf '[Slice]\\nDisableControllers=cpu memory\\n' >${dropInDirectory}/disable-controllers.conf; systemctl daemon-reload`;
    return expectScenariosToPass(buildGuestPrefix(setup), ["undelegatedControllers", "hubService"]);
  },
);
