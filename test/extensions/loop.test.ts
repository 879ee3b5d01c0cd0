import { expect, test } from "vitest";
import { createFixture } from "../support/fixtures.ts";
import {
  addSettings,
  buildExtensionArgs,
  createToolCallReply,
  getLastMessageText,
  serveReplies,
  startRpc,
  startTui,
} from "./pi.ts";

async function startLoopSession() {
  const fixture = createFixture({ "check.sh": 'test -e fixed || { echo "$GREETING: not fixed"; exit 3; }\n' });
  const { requests, replies } = await serveReplies(fixture);
  addSettings(fixture, { shellCommandPrefix: "export GREETING=hello" });
  return { fixture, requests, replies, pi: startRpc(fixture, buildExtensionArgs("loop")) };
}

test("/loop reports an unknown mode, an undetected test command and a missing executable", async () => {
  const { pi } = await startLoopSession();
  expect(await pi.sendPrompt("/loop forever")).toContain("Usage: /loop");
  expect(await pi.sendPrompt("/loop tests")).toContain("No test command was detected");
  expect(await pi.sendPrompt("/loop tests no-such-runner")).toMatch(
    /did not complete.*no-such-runner: command not found/,
  );
});

test("a custom loop repeats its condition until the model signals success", async () => {
  const { requests, replies, pi } = await startLoopSession();
  replies.push({ text: "Not yet" }, createToolCallReply("signal_loop_success"));
  await pi.sendPrompt("/loop custom the build is quiet");
  expect(requests).toHaveLength(3);
  expect(getLastMessageText(requests[1])).toContain("the build is quiet");
});

test("a test loop runs the project check with the shell prefix, and ends only when the check passes", async () => {
  const { fixture, requests, replies, pi } = await startLoopSession();
  // A previous loop leaves signal_loop_success active, so the model can call it in the test loop.
  replies.push(createToolCallReply("signal_loop_success"));
  await pi.sendPrompt("/loop self");
  requests.length = 0;

  fixture.writeFile(".pi/swarm.json", { verify: "sh check.sh" });
  replies.push(
    createToolCallReply("signal_loop_success"),
    { text: "All tests pass!" },
    createToolCallReply("bash", { command: "touch fixed" }),
  );
  expect(await pi.sendPrompt("/loop tests")).toBe("Loop finished: sh check.sh passes.");
  expect(getLastMessageText(requests[1])).toContain("The tests end this loop");
  expect(getLastMessageText(requests[2])).toContain("hello: not fixed\n(exit code 3)");
  expect(requests).toHaveLength(4);
});

test("a test loop stops at its turn limit, unless the tests pass in the last turn", async () => {
  const { pi } = await startLoopSession();
  expect(await pi.sendPrompt("/loop --turns 2 tests false")).toContain("limit of 2 turns");
  expect(await pi.sendPrompt("/loop --turns 1 tests true")).toContain("Loop finished");
});

test("/loop stop aborts a running test command", async () => {
  const { fixture, requests, pi } = await startLoopSession();
  await pi.sendCommand("prompt", { message: "/loop tests touch started; sleep 600" });
  await expect.poll(() => fixture.pathExists("started")).toBe(true);
  expect(await pi.sendPrompt("/loop stop")).toBe("Loop stopped.");
  expect(requests).toHaveLength(1);
});

test("without a command, a test loop runs the detected test command in the checkout root", async () => {
  const fixture = createFixture({ "package.json": { scripts: { test: "touch tested" } }, "src/app.js": "" });
  await serveReplies(fixture);
  const { stderr } = await fixture.runPi([...buildExtensionArgs("loop"), "-p", "/loop tests"], {
    cwd: `${fixture.repo}/src`,
  });
  expect(stderr).toContain(`Loop finished: cd ${fixture.repo} && npm test passes.`);
  expect(fixture.pathExists("tested")).toBe(true);
});

test("in TUI mode, the picker starts a loop, a widget shows it, and Escape aborts the tests", async () => {
  const fixture = createFixture();
  fixture.writeFile(".pi/swarm.json", { verify: "sleep 600" });
  await serveReplies(fixture);
  const terminal = await startTui(fixture, buildExtensionArgs("loop"));
  terminal.submitText("/loop");
  await terminal.waitForText("Until the tests pass");
  terminal.pressKeys("Enter");
  await terminal.waitForText("Running sleep 600");
  await terminal.waitForText("Looping until sleep 600 passes");
  terminal.pressKeys("Escape");
  await terminal.waitForText("Loop stopped: it was interrupted");
  expect(terminal.captureScreen()).not.toContain("Looping until");
});
