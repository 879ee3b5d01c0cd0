import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { buildServiceDefinition } from "../../orchestrator/hub/server/service-installer.ts";
import { createFixture } from "../support/fixtures.ts";
import { CLI_PATH, PACKAGE_ROOT } from "../support/test-fixture.ts";

test.runIf(process.platform === "linux")(
  "install writes the unit and a drop-in, and uninstall removes them",
  async () => {
    const fixture = createFixture();
    // PATH contains only this mock systemctl, which records its arguments.
    const binDirectory = join(fixture.root, '100% "bin"');
    fixture.writeFile(join(binDirectory, "systemctl"), '#!/bin/sh\necho "$@" >>"$HOME/calls"\n', {
      mode: 0o755,
    });
    const env = { PATH: binDirectory, SOME_API_KEY: "secret" };
    const unitFile = join(fixture.home, ".config/systemd/user/pi-swarm-hub.service");

    expect((await fixture.runCli(["hub", "install", "--port", "8000", "--loopback"], { env })).exitCode).toBe(0);
    expect(fixture.readFile(unitFile)).toBe(fixture.readFile(join(PACKAGE_ROOT, "systemd/pi-swarm-hub.service")));
    expect(fixture.readFile(`${unitFile}.d/install.conf`).split("\n").slice(1).sort()).toEqual([
      "",
      'Environment="LANG=C.UTF-8"',
      `Environment="PATH=${fixture.root}/100%% \\"bin\\""`,
      "ExecStart=",
      `ExecStart=":${process.execPath}" "${CLI_PATH}" "hub" "--port" "8000" "--loopback"`,
      "[Service]",
    ]);
    expect(fixture.readFile(join(fixture.home, "calls"))).toMatch(
      /daemon-reload\n--user enable --now pi-swarm-hub.service\n$/,
    );

    await fixture.runCli(["hub", "uninstall"], { env });
    expect(fixture.pathExists(unitFile)).toBe(false);
    expect(fixture.pathExists(`${unitFile}.d/install.conf`)).toBe(false);
  },
);

test.runIf(process.platform === "linux")("install fails with a suggested fix if systemctl is missing", async () => {
  const fixture = createFixture();
  const result = await fixture.runCli(["hub", "install"], { env: { PATH: fixture.repo } });
  expect(result).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("run `pi-swarm hub` yourself") });
});

test("the service definition for macOS is a launchd agent", () => {
  vi.stubEnv("PATH", "/R&D/<bin>");
  onTestFinished(() => void vi.unstubAllEnvs());
  const { files, startCommands } = buildServiceDefinition("darwin", ["--port", "8000"]);
  const [[path, plist]] = Object.entries(files);
  expect(path).toMatch(/\/Library\/LaunchAgents\/pi-swarm.hub.plist$/);
  expect(plist).toContain(`<string>${CLI_PATH}</string><string>hub</string><string>--port</string>`);
  expect(plist).toContain("<key>PATH</key><string>/R&#38;D/&#60;bin&#62;</string>");
  expect(startCommands).toEqual([["launchctl", "bootstrap", `gui/${process.getuid()}`, path]]);
});
