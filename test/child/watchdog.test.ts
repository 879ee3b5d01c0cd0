// Stall detection and reply deadlines, through the built command.
import { expect, test } from "vitest";
import {
  callBash,
  createReply,
  getLastMessage,
  getTodoId,
  getTodoTitle,
  hangUntilAborted,
  listFixtureProcesses,
  listLandedIds,
  readTodo,
  replyWithCompletedTodo,
  runEpic,
  startRun,
  writeEpic,
} from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";
import { createLlamaCppRoute, createOllamaRoute } from "../support/servers.ts";
import { listTodoRequests } from "./support.ts";

test("an idle command is killed, a stalled request is retried, and a busy check is not interrupted", async () => {
  const fixture = createFixture();
  const busyCommand = `node -e 'for (const end = Date.now() + 4000; Date.now() < end; );'`;
  writeEpic(fixture, { idle: {}, hang: {}, once: {}, busy: { verify: busyCommand } });
  fixture.writeFile(".pi/swarm.json", { servers: { scripted: { slots: 4 } } });
  const server = await fixture.startServer((request) => {
    const title = getTodoTitle(request);
    if (title === "hang" || (title === "once" && listTodoRequests(server, "once").length === 1))
      return hangUntilAborted(request);
    return title === "idle" && request.turn === 0
      ? createReply(callBash("sleep 1000"))
      : replyWithCompletedTodo(request);
  });

  const { filterEvents } = await runEpic(fixture, ["--stall", "1.5s", "--attempts", "1"]);

  expect(listLandedIds(fixture).toSorted()).toEqual(["busy", "idle", "once"].map(getTodoId));
  expect(getLastMessage(listTodoRequests(server, "idle")[1])).toContain(
    "It was silent and idle for 1.5s and was ended.",
  );
  expect(filterEvents({ type: "attempt_failed" }).map(({ todo }) => todo)).toEqual([
    getTodoId("hang"),
    getTodoId("hang"),
  ]);
  expect(readTodo(fixture, "hang").body).toContain("the model did not answer");
  expect(listFixtureProcesses(fixture)).toEqual([]);
});

test("time during which the orchestrator is suspended does not count towards a stall", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: {} });
  const resumed = Promise.withResolvers();
  const server = await fixture.startServer((request) => resumed.promise.then(() => replyWithCompletedTodo(request)));
  const { subprocess, exited } = startRun(fixture, ["--stall", "2s"]);
  await expect.poll(() => server.requests.length).toBe(1);

  // The length of this sleep is the input under test.
  await fixture.spawn("sh", ["-c", `kill -STOP ${subprocess.pid}; sleep 4; kill -CONT ${subprocess.pid}; sleep 0.4`]);
  resumed.resolve();

  expect((await exited).exitCode).toBe(0);
  expect(server.requests).toHaveLength(1);
});

test("a server that buffers a long tool call is not treated as stalled", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: {} });
  let healthCheckCount = 0;
  const secondConfirmation = Promise.withResolvers();
  const route = (url, body) => {
    if (url.pathname === "/health" && server.requests.length > 0 && ++healthCheckCount === 2)
      secondConfirmation.resolve();
    return createOllamaRoute({ contextTokens: 32_768 })(url, body);
  };
  const server = await fixture.startServer(
    (request) => secondConfirmation.promise.then(() => replyWithCompletedTodo(request)),
    { route },
  );

  expect((await runEpic(fixture, ["--stall", "0.7s"])).exitCode).toBe(0);
  expect(server.requests).toHaveLength(1);
});

test("a reply that exceeds its deadline gets a correction prompt, with thinking disabled", async () => {
  const fixture = createFixture();
  fixture.writeFile(".pi/swarm.json", { deadlines: { reply: "1s" } });
  writeEpic(fixture, { a: {} });
  async function* streamThenHang(request) {
    yield "Let me think";
    await hangUntilAborted(request);
  }
  const script = (request) =>
    server.requests.length === 1 ? { text: streamThenHang(request) } : replyWithCompletedTodo(request);
  const server = await fixture.startServer(script, { route: createLlamaCppRoute({ slots: 1, contextTokens: 32_768 }) });

  expect((await runEpic(fixture)).exitCode).toBe(0);
  expect(server.requests.map(({ body }) => body.thinking_budget_tokens)).toEqual([2048, 0]);
  expect(getLastMessage(server.requests[1])).toContain("took too long");
});
