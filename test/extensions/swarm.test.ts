import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
  callBash,
  callReport,
  callWrite,
  createReply,
  EPIC_BRANCH,
  EPIC_ID,
  getLastMessage,
  getTodoTitle,
  hangUntilAborted,
  listFixtureProcesses,
  listLandedIds,
  replyWithCompletedTodo,
  writeEpic,
} from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";
import { CLI_PATH } from "../support/test-fixture.ts";
import { buildExtensionArgs, createToolCallReply, startRpc, startTui } from "./pi.ts";

/** Answers the parent session with the queued `parentReplies`, and children with `replyToChild`. */
async function startParentAndChildServer(fixture, replyToChild) {
  const parentReplies = [];
  const parentMessages = [];
  const getReply = (request) => {
    if (!request.tools.includes("subagent")) return replyToChild(request);
    parentMessages.push(getLastMessage(request));
    return parentReplies.shift() ?? { text: "ok" };
  };
  return {
    ...(await fixture.startServer(getReply, { models: ["coder", "big"] })),
    parentReplies,
    parentMessages,
  };
}

const createSubagentReply = (args) => createToolCallReply("subagent", args);
const listTaskRefs = (fixture) =>
  fixture.runGit("for-each-ref", "--format=%(refname)", "refs/pi-swarm/").split("\n").filter(Boolean);

test("subagents run in the background on a snapshot, and their changes are stored in refs until applied", async () => {
  const fixture = createFixture({ "notes.txt": "one\n", "deleted.txt": "x\n" });
  fixture.writeFile(join(fixture.agentDir, "modes.json"), {
    version: 1,
    modes: { deep: { provider: "scripted", modelId: "big" } },
  });
  fixture.writeFile(join(fixture.agentDir, "swarm.json"), { servers: { scripted: { residentModels: 2 } } });
  fixture.writeFile("notes.txt", "one\ntwo\n");
  fixture.writeFile("new.txt", "untracked\n");
  fixture.writeFile("weights.bin", Buffer.alloc(17 * 2 ** 20));
  fixture.runGit("rm", "-q", "deleted.txt");
  const childrenReleased = Promise.withResolvers();
  const repliesByTask = {
    append: () => createReply(callBash("echo three >> notes.txt"), callReport("done", "Appended.")),
    look: (request) =>
      request.turn === 0
        ? createReply(callBash(`ls; node ${CLI_PATH} plan more`))
        : createReply(callReport("no_change", getLastMessage(request))),
    first: () => createReply(callWrite("chain.txt", "1\n"), callReport("done", "Wrote the first line.")),
    second: () => createReply(callBash("echo 2 >> chain.txt"), callReport("blocked", "Which third?")),
  };
  const { parentReplies, parentMessages, requests } = await startParentAndChildServer(fixture, (request) =>
    childrenReleased.promise.then(() => repliesByTask[getTodoTitle(request)](request)),
  );
  const statusBefore = fixture.runGit("status", "--porcelain");
  const pi = startRpc(fixture, buildExtensionArgs("swarm"));

  parentReplies.push(createSubagentReply({ tasks: ["append", { task: "look", mode: "deep" }] }));
  await pi.sendPrompt("Delegate.");
  expect(parentMessages.at(-1)).toContain("Started 2 tasks");
  expect(await pi.sendPrompt("/swarm status")).toMatch(/Subagents\n {2}append: .*\n {2}look: /);
  childrenReleased.resolve();
  await expect.poll(() => parentMessages.at(-1)).toContain("Subagent (done): append\nAppended.\nIt changed notes.txt.");
  const resultMessage = parentMessages.at(-1);
  expect(resultMessage).toMatch(
    /look\nnew.txt\nnotes.txt\n.*cannot start another.*It changed no file.*too big: weights.bin/s,
  );
  expect(requests.find((request) => getTodoTitle(request) === "look").model).toBe("big");
  expect([fixture.readFile("notes.txt"), fixture.runGit("status", "--porcelain")]).toEqual([
    "one\ntwo\n",
    statusBefore,
  ]);
  await pi.waitUntilIdle();

  parentReplies.push(createSubagentReply({ tasks: '["first", "second", {"task": "third"}]', chain: true, wait: true }));
  await pi.sendPrompt("Chain.");
  expect(parentMessages.at(-1)).toMatch(
    /\(done\): first.*\(needs an answer\): second\nWhich third\?.*\(not started\): third/s,
  );
  expect(getLastMessage(requests.find((request) => getTodoTitle(request) === "second"))).toContain(
    "Wrote the first line.",
  );
  const [chainRef] = /refs\/\S+/.exec(parentMessages.at(-1));
  expect(fixture.runGit("show", `${chainRef}:chain.txt`)).toBe("1\n2");

  parentReplies.push(createSubagentReply({ task: "append", mode: "missing" }));
  await pi.sendPrompt("Use an unknown mode.");
  expect(parentMessages.at(-1)).toContain('There is no mode "missing". Choose from coder, planner, deep.');

  await fixture.spawn("sh", ["-c", /^git diff-tree.*/m.exec(resultMessage)[0]]);
  fixture.commitFiles({ "notes.txt": fixture.readFile("notes.txt") }, "Apply");
  expect(fixture.readFile("notes.txt")).toBe("one\ntwo\nthree\n");
  await fixture.runCli(["clean"]);
  expect(listTaskRefs(fixture)).toEqual([chainRef]);
  await fixture.runCli(["clean", "--all"]);
  expect(listTaskRefs(fixture)).toEqual([]);
});

test("a subagent's changes persist after /swarm stop or SIGKILL of Pi or the subprocess, and no process leaks", async () => {
  const fixture = createFixture();
  const { parentReplies, requests } = await startParentAndChildServer(fixture, (request) =>
    request.turn === 0 ? createReply(callWrite("half.txt", getTodoTitle(request))) : hangUntilAborted(request),
  );
  const pi = startRpc(fixture, buildExtensionArgs("swarm"));
  const startSubagent = async (task) => {
    parentReplies.push(createSubagentReply({ task }));
    await pi.sendPrompt("Delegate.");
    await expect
      .poll(() => requests.some((request) => getTodoTitle(request) === task && request.turn === 1))
      .toBe(true);
  };

  await startSubagent("stopped");
  expect(await pi.sendPrompt("/swarm stop")).toContain("Stopped 1");
  await expect.poll(() => JSON.stringify(pi.events)).toContain("Subagent (stopped by the user): stopped");
  expect(await pi.sendPrompt("/swarm status")).toMatch(/refs\/pi-swarm\/task-\w+\/1 stopped/);

  await startSubagent("killed");
  process.kill(listFixtureProcesses(fixture).find(({ command }) => command.endsWith("dist/tasks.js")).pid, "SIGKILL");
  await expect.poll(() => getLastMessage(requests.at(-1))).toContain("The subagents failed");
  await pi.waitUntilIdle();

  await startSubagent("orphaned");
  pi.kill();
  await expect.poll(() => listFixtureProcesses(fixture)).toEqual([]);
  const [, workspacePath] = /Kept (.*), where a subagent was cut off/.exec((await fixture.runCli(["clean"])).stdout);
  expect(fixture.readFile(join(workspacePath, "half.txt"))).toBe("killed");
  expect(
    listTaskRefs(fixture)
      .map((ref) => fixture.runGit("show", `${ref}:half.txt`))
      .sort(),
  ).toEqual(["orphaned", "stopped"]);
});

test("in TUI mode, /swarm plans an epic, runs it with a status widget, and stops it", async () => {
  const fixture = createFixture();
  let shouldHang = true;
  await startParentAndChildServer(fixture, (request) => {
    if (request.tools.includes("plan"))
      return createToolCallReply("plan", { todos: ["a", "b"].map((key) => ({ key, title: key, body: "" })) });
    return shouldHang && getTodoTitle(request) === "b" ? hangUntilAborted(request) : replyWithCompletedTodo(request);
  });
  fixture.onDispose(() => fixture.runCli(["stop"]));
  const terminal = await startTui(fixture, buildExtensionArgs("swarm"), { rows: 60 });

  terminal.submitText("/swarm plan Write two files");
  await terminal.waitForText(/└─ b.*Run: +\/swarm run TODO-/s);
  terminal.submitText(`/swarm run --jobs 1 --verify "test -f README.md"`);
  await terminal.waitForText("Run which epic?");
  terminal.pressKeys("Enter");
  await terminal.waitForText(/running: 1 of 2 todos closed, 1 working.*\n +TODO-\w+ b: prefill/);
  expect(terminal.captureScreen()).toContain("`test -f README.md`");
  terminal.submitText("/swarm stop");
  await terminal.waitForText("Stopped: 1 of 2 todos closed");
  expect(terminal.captureScreen()).not.toContain("running:");

  shouldHang = false;
  terminal.submitText(`/swarm run ${/TODO-\w+/.exec((await fixture.runCli(["status"])).stdout)[0]}`);
  await terminal.waitForText("Finished: 2 of 2 todos closed");
});

test("in print mode, /swarm run and subagents are awaited, and an error sets the exit code", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: {} });
  const { parentReplies, parentMessages } = await startParentAndChildServer(fixture, replyWithCompletedTodo);
  parentReplies.push(createSubagentReply({ task: "b" }), createToolCallReply("bash", { command: "pi-swarm status" }));
  const { stdout, stderr, exitCode } = await fixture.runPi([
    ...buildExtensionArgs("swarm"),
    "-p",
    `/swarm run ${EPIC_ID}`,
    "/swarm run --jobs",
    "Go.",
  ]);
  expect(stdout).toContain(`Landed on ${EPIC_BRANCH}`);
  expect(listLandedIds(fixture)).toHaveLength(1);
  expect([stderr, exitCode]).toEqual([expect.stringContaining("There is no open todo"), 1]);
  expect(parentMessages.slice(1)).toEqual([
    expect.stringContaining("It changed b.txt"),
    expect.stringContaining("finished: 1 of 1"),
  ]);
});

test("an error while listing runs is reported and does not terminate Pi", async () => {
  const fixture = createFixture();
  await startParentAndChildServer(fixture, replyWithCompletedTodo);
  const symlinkLoop = join(fixture.root, "loop");
  symlinkSync(symlinkLoop, symlinkLoop);
  const pi = startRpc(fixture, buildExtensionArgs("swarm"), { env: { XDG_STATE_HOME: symlinkLoop } });
  await expect.poll(() => pi.notifications).toEqual([expect.stringContaining("ELOOP")]);
  await pi.waitUntilIdle();
});
