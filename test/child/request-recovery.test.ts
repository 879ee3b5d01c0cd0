// Server errors from public bug reports, replayed through the built command.
import { expect, test } from "vitest";
import {
  callTool,
  createReply,
  getLastMessage,
  getTodoId,
  getTodoTitle,
  hangUntilAborted,
  listLandedIds,
  replyWithCompletedTodo,
  runEpic,
  startRun,
  writeEpic,
} from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";
import { createError, listTodoRequests } from "./support.ts";

test("an unparsable tool call gets a correction prompt, regardless of the output that the error quotes", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: {} });
  const error = createError(
    500,
    `error parsing tool call: raw='{"content":"Invalid API key, rate limit', err=unexpected end`,
  );
  const server = await fixture.startServer((request) =>
    getLastMessage(request).includes("malformed") ? replyWithCompletedTodo(request) : error,
  );

  const { exitCode, filterEvents } = await runEpic(fixture);

  expect(exitCode).toBe(0);
  expect(server.requests).toHaveLength(2);
  expect(filterEvents({ type: "server" })).toEqual([]);
});

test("requests to a healthy server with a crashed runner are retried with backoff, without failing an attempt", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: {}, b: {}, c: {} });
  let firstRequestMs = null;
  const server = await fixture.startServer((request) => {
    firstRequestMs ??= performance.now();
    return performance.now() - firstRequestMs < 4000
      ? createError(500, "runner has terminated")
      : replyWithCompletedTodo(request);
  });

  const { exitCode, filterEvents } = await runEpic(fixture, ["--attempts", "1"]);

  expect(exitCode).toBe(0);
  expect(filterEvents({ type: "attempt_failed" })).toEqual([]);
  expect(server.requests.length).toBeLessThan(25);
});

test("a conversation whose requests always get status 502 fails, and the server is not marked down", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { bad: {}, good: {} });
  await fixture.startServer((request) =>
    getTodoTitle(request) === "bad" ? createError(502, "Bad gateway") : replyWithCompletedTodo(request),
  );

  const { exitCode, filterEvents } = await runEpic(fixture, ["--attempts", "1"]);

  expect(exitCode).toBe(1);
  expect(listLandedIds(fixture)).toEqual([getTodoId("good")]);
  expect(filterEvents({ type: "server" })).toEqual([]);
  expect(filterEvents({ type: "gave_up" })).toMatchObject([
    { todo: getTodoId("bad"), why: expect.stringContaining("502") },
  ]);
});

test("status 404 stops the run before the first successful reply, and is retried after it", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: {}, b: { dependsOn: ["a"] } });
  const failingRequestNumbers = [1, 3];
  const server = await fixture.startServer((request) =>
    failingRequestNumbers.includes(server.requests.length)
      ? createError(404, "Not found")
      : replyWithCompletedTodo(request),
  );

  expect((await runEpic(fixture)).all).toContain("The server refused scripted/coder");
  expect((await runEpic(fixture)).exitCode).toBe(0);
});

test("tool_choice is not sent again after it produced an empty reply", async () => {
  const fixture = createFixture();
  const plan = createReply(callTool("plan", { todos: [{ key: "a", title: "a", body: "Write a" }] }));
  const server = await fixture.startServer(({ body }) => (body.tool_choice ? { text: "" } : plan));

  expect((await fixture.runCli(["plan", "Do it"])).exitCode).toBe(0);
  expect(server.requests).toHaveLength(2);
});

test("a rejected output limit is halved, and the context window is unchanged", async () => {
  const fixture = createFixture({ "long.txt": "word\n".repeat(5000) });
  writeEpic(fixture, { a: {}, b: { dependsOn: ["a"], body: "Read long.txt" } });
  const server = await fixture.startServer((request) =>
    request.body.max_tokens > 9000
      ? createError(400, "'max_tokens' is too large: maximum context length is 32768")
      : replyWithCompletedTodo(request),
  );

  expect((await runEpic(fixture)).exitCode).toBe(0);
  expect(listTodoRequests(server, "a").map(({ body }) => body.max_tokens)).toEqual([16_384, 8192]);
  expect(getLastMessage(listTodoRequests(server, "b")[0])).toContain("# File long.txt");
});

test("an outage fails no attempt and uses no other model, and a reply from a fallback model stops the run", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: {}, b: { dependsOn: ["a"] } });
  const server = await fixture.startServer((request) =>
    server.requests.length < 3 ? createError(502, "Bad gateway") : hangUntilAborted(request),
  );
  const otherServer = await fixture.startServer(replyWithCompletedTodo, { provider: "other" });
  const run = startRun(fixture);
  await expect.poll(() => server.requests.length).toBe(3);
  await server.close();
  await run.waitForEvent({ type: "server", change: "down", isSpare: false });

  await fixture.startServer(
    (request) => ({ ...replyWithCompletedTodo(request), model: getTodoTitle(request) === "b" ? "gpt-paid" : "coder" }),
    { port: server.port },
  );

  const { exitCode, filterEvents } = await run.exited;
  expect(exitCode).toBe(1);
  expect(listLandedIds(fixture)).toEqual([getTodoId("a")]);
  expect(otherServer.requests).toEqual([]);
  expect(filterEvents({ type: "attempt_failed" })).toHaveLength(0);
  expect(filterEvents({ type: "server", change: "up" })).toHaveLength(1);
  expect(filterEvents({ type: "run_ended" })[0].why).toContain("expected a reply from model coder, got gpt-paid");
});
