import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { readTodoDiff } from "../../orchestrator/view/diff.ts";
import { RunTailer } from "../../orchestrator/view/run-tailer.ts";
import {
  callReport,
  callWrite,
  createReply,
  findRunDirectory,
  getLastMessage,
  getTodoId,
  getTodoTitle,
  hangUntilAborted,
  readTodo,
  replyWithCompletedTodo,
  runEpic,
  startRun,
  writeEpic,
} from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";
import { TestFixture } from "../support/test-fixture.ts";

const INJECTION_PAYLOAD = `<script>alert(1)</script>"><img src=x onerror=alert(1)>\x1b[31m`;

async function runExpectingError(fixture, args, options) {
  const { exitCode, stderr } = await fixture.runCli(args, options);
  expect(exitCode).toBe(2);
  return stderr;
}

test("status exits 2 in a repository without runs", async () => {
  expect(await runExpectingError(createFixture(), ["status"])).toContain("Nothing has run in this repository");
});

test("status, logs and the control commands operate on a live run", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: {}, ab: { dependsOn: ["a"] } });

  const steerSent = Promise.withResolvers();
  const server = await fixture.startServer((request) =>
    server.requests.length === 1
      ? steerSent.promise.then(() => createReply(callWrite("draft.txt", "one\n")))
      : hangUntilAborted(request),
  );
  const run = startRun(fixture);
  const { lane: workspacePath } = await run.waitForEvent({ type: "attempt_started" });
  await expect.poll(() => server.requests.length).toBe(1);
  const logsCommand = fixture.runCli(["logs", "-f", getTodoId("a")]);

  const status = JSON.parse((await fixture.runCli(["status", "--json"])).stdout);
  expect(status).toMatchObject({ condition: "running", total: 2, counts: { working: 1, waiting: 1 } });
  expect(status.children).toMatchObject([{ todo: getTodoId("a"), role: "coder", model: "scripted/coder" }]);
  expect(await runExpectingError(fixture, ["kill", "61"])).toContain("Use a longer id prefix");
  expect(await runExpectingError(fixture, ["board"])).toContain("needs a terminal");
  expect(await runExpectingError(fixture, ["stop"], { env: { PI_SWARM_CHILD: "1" } })).toContain(
    "cannot control a run",
  );
  await fixture.runCli(["steer", `TODO-${getTodoId("a")}`, "use", "tabs"]);
  steerSent.resolve();
  await expect.poll(() => getLastMessage(server.requests.at(-1))).toContain("The user says: use tabs");

  const indexPath = join(readFileSync(`${workspacePath}.gitdir`, "utf8"), "index");
  const originalIndex = readFileSync(indexPath);
  const tailer = new RunTailer(`${findRunDirectory(fixture)}/journal.jsonl`);
  tailer.readNewEvents();
  const diff = await readTodoDiff(fixture.repo, tailer.state.todos.get(getTodoId("a")));
  expect(diff).toMatchObject({ source: "in its workspace", text: expect.stringMatching(/draft\.txt.*\+one/s) });
  expect(readFileSync(indexPath)).toEqual(originalIndex);

  await fixture.runCli(["pause"]);
  expect((await fixture.runCli(["kill", getTodoId("a")])).stdout).toContain("Its work is kept");
  await run.waitForEvent({ type: "gave_up", kind: "killed" });
  await fixture.runCli(["retry", getTodoId("a")]);
  await fixture.runCli(["resume"]);
  await run.waitForEvent({ type: "attempt_started", attempt: 2 });
  await fixture.runCli(["stop"]);
  expect((await fixture.runCli(["status"])).stdout).toMatch(/stopped: 0 of 2 todos closed.*Continue: {2}pi-swarm run/s);
  expect((await logsCommand).stdout).toMatch(
    /prompt\n.*steered: use tabs.*tool call write draft\.txt\n {4}one.*attempt 2/s,
  );
  expect(await runExpectingError(fixture, ["pause"])).toContain("is not running");

  // Removing `run_ended` produces the journal of a killed run.
  const journalPath = `${findRunDirectory(fixture)}/journal.jsonl`;
  fixture.writeFile(journalPath, fixture.readFile(journalPath).replace(/.*"run_ended".*\n$/, ""));
  expect((await fixture.runCli(["status"])).stdout).toContain("killed: 0 of 2 todos closed, 1 ready, 1 waiting;");
  expect((await fixture.runCli(["report", "6100"])).stdout).toContain(`TODO-${getTodoId("a")} a [cut off]`);
});

// These tests share one run. Only the last one modifies the fixture.
describe("a run that landed one todo and ended with a question", () => {
  let fixture = null;
  let landedCommit = "";
  afterAll(() => fixture.dispose());
  beforeAll(async () => {
    fixture = new TestFixture();
    writeEpic(fixture, { a: { title: INJECTION_PAYLOAD, verify: "test -f fixed" }, ask: { dependsOn: ["a"] } });
    fixture.writeFile(join(fixture.root, "bin/notify-send"), `#!/bin/sh\necho "$*" >> ${fixture.root}/notified\n`, {
      mode: 0o755,
    });
    await fixture.startServer((request) => {
      if (getTodoTitle(request) !== "ask")
        return {
          text: INJECTION_PAYLOAD,
          calls: [callWrite(request.turn === 0 ? "wrong" : "fixed", "x"), callReport("done", INJECTION_PAYLOAD)],
        };
      return request.messages[1].text.includes("Blue")
        ? replyWithCompletedTodo(request)
        : createReply(callReport("blocked", "Which colour?"));
    });
    const { filterEvents } = await runEpic(fixture, [], { env: { PATH: `${fixture.root}/bin:${fixture.env.PATH}` } });
    landedCommit = filterEvents({ type: "closed" })[0].commit.slice(0, 8);
  }, 60_000);

  test.runIf(process.platform === "linux")("sends notifications for the question and the end of the run", () => {
    expect(fixture.readFile("../notified")).toContain(
      `pi-swarm needs you TODO-${getTodoId("ask")} asks: Which colour?`,
    );
    expect(fixture.readFile("../notified")).toContain("pi-swarm: The epic Not finished: 1 of 2 todos closed");
  });

  test("the text report lists action items, attempts, checks and usage, without escape sequences", async () => {
    const text = (await fixture.runCli(["report"])).stdout;
    expect(text).toMatch(/Needs you:\n.* ask\n +asks: Which colour\?\n +\$ pi-swarm steer/);
    expect(text).toMatch(
      new RegExp(`landed ${landedCommit}.\n.*scripted/coder.: landed\n.*passed in .*after 1 failure\n +2 requests`),
    );
    expect(text).not.toContain("\x1b");
  });

  test("logs prints the events in order, and a transcript without escape sequences", async () => {
    expect((await fixture.runCli(["logs", getTodoId("a")])).stdout).not.toContain("\x1b");
    expect((await fixture.runCli(["logs"])).stdout).toMatch(/submission rejected.*landed as.*asks: Which colour/s);
  });

  test("the HTML report has all sections, escapes model output, and has no external resources", async () => {
    const page = fixture.readFile((await fixture.runCli(["report", "--html", "TODO-e91c"])).stdout);
    expect(page.match(/(?<=<h2>)[^<]+/g)).toEqual([
      "Needs you",
      "Next",
      "Timeline",
      "Dependencies",
      "Todos",
      "Configuration",
    ]);
    expect(page).toContain("<pre>&#60;script&#62;alert(1)");
    for (const markup of ["<script", "<img", "\x1b", "://"]) expect(page).not.toContain(markup);
  });

  test("report --html rejects a path in a missing directory", async () => {
    expect(await runExpectingError(fixture, ["report", "--html", "no/such.html"])).toContain(
      "in an existing directory",
    );
  });

  test("steer rejects a closed todo", async () => {
    expect(await runExpectingError(fixture, ["steer", getTodoId("a"), "More"])).toContain("is closed");
  });

  test("steer saves an answer in the todo, and the next run uses it", async () => {
    expect((await fixture.runCli(["steer", getTodoId("ask"), "Blue"])).stdout).toContain("Continue with `pi-swarm run");
    expect(readTodo(fixture, "ask").body).toContain("The user says: Blue");
    expect((await runEpic(fixture)).exitCode).toBe(0);
  });
});
