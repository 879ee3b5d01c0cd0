import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createFixture } from "../support/fixtures.ts";
import { PACKAGE_ROOT } from "../support/test-fixture.ts";
import { addSettings, createToolCallReply, getLastMessageText, serveReplies, startRpc } from "./pi.ts";

test("the package loads without errors, adds under 3 KB to the prompt, and writes nothing to stdout", async () => {
  const fixture = createFixture();
  const { requests } = await serveReplies(fixture);
  await fixture.runPi(["-p", "hello"]);
  addSettings(fixture, { packages: [PACKAGE_ROOT] });
  expect(await fixture.runPi(["-p", "hello"], { env: { TERM: "xterm-kitty" } })).toMatchObject({
    stdout: "ok",
    stderr: "",
  });
  const [baselineBytes, packageBytes] = requests.map(({ body }) => Buffer.byteLength(JSON.stringify(body)));
  expect(packageBytes - baselineBytes).toBeGreaterThan(0);
  expect(packageBytes - baselineBytes).toBeLessThan(3072);
});

test("extensions load with one disabled, and the uv shims preserve shellCommandPrefix", async () => {
  const fixture = createFixture();
  const { requests, replies } = await serveReplies(fixture);
  const packages = [{ source: PACKAGE_ROOT, extensions: ["-dist/extensions/goal.ts"] }];
  addSettings(fixture, { packages, shellCommandPrefix: "export GREETING=hello" });
  const pi = startRpc(fixture, []);
  const commandNames = (await pi.sendCommand("get_commands")).commands.map(({ name }) => name);
  const skillCommands = readdirSync(join(PACKAGE_ROOT, "skills")).map((name) => `skill:${name}`);
  expect(commandNames).toEqual(
    expect.arrayContaining(["loop", "review", "end-review", "answer", "session-breakdown", ...skillCommands]),
  );
  expect(commandNames).not.toContain("goal");
  expect(await pi.sendPrompt("/loop tests true")).toContain("Loop finished");

  const command = "echo $GREETING $(command -v pip)";
  const expected = `hello ${join(PACKAGE_ROOT, "intercepted-commands/pip")}`;
  replies.push(createToolCallReply("bash", { command }));
  await pi.sendPrompt("Which pip?");
  expect(getLastMessageText(requests.at(-1))).toContain(expected);
  expect((await pi.sendCommand("bash", { command })).output).toContain(expected);
});

test("a command does not start if --tools excludes the tool that completes it", async () => {
  const fixture = createFixture();
  const { requests } = await serveReplies(fixture);
  addSettings(fixture, { packages: [PACKAGE_ROOT] });
  const { stderr } = await fixture.runPi(["--tools", "read", "-p", "/goal Tidy", "/loop self", "/review commit"]);
  expect(stderr).toMatch(/update_goal is disabled.*signal_loop_success is disabled.*review is disabled/s);
  expect(requests).toEqual([]);
});
