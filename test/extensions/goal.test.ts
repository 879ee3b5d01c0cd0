import { expect, test } from "vitest";
import { hangUntilAborted } from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";
import {
  addSettings,
  buildExtensionArgs,
  createToolCallReply,
  getAllMessageText,
  getLastMessageText,
  serveReplies,
  startRpc,
} from "./pi.ts";

const bashReply = {
  ...createToolCallReply("bash", { command: "true" }),
  usage: { prompt: 1000, cached: 900, output: 50 },
};
const completeGoalReply = createToolCallReply("update_goal", { status: "complete" });

async function startGoalSession() {
  const fixture = createFixture();
  const { requests, replies } = await serveReplies(fixture);
  return { requests, replies, pi: startRpc(fixture, buildExtensionArgs("goal", "loop")) };
}

test("without a goal no goal tool is active, and /goal rejects invalid arguments", async () => {
  const { requests, pi } = await startGoalSession();
  await pi.sendPrompt("hello");
  expect(requests[0].tools).toEqual(["read", "bash", "edit", "write"]);
  expect(await pi.sendPrompt("/goal")).toContain("There is no goal");
  expect(await pi.sendPrompt("/goal --tokens lots Tidy")).toContain("--tokens takes a positive number");
  expect(await pi.sendPrompt(`/goal ${"x".repeat(4001)}`)).toContain("at most 4,000 characters");
});

test("a goal continues until it is complete, and only appends to the prompt", async () => {
  const { requests, replies, pi } = await startGoalSession();
  replies.push(bashReply, { text: "Done, I think" }, completeGoalReply);
  await pi.sendPrompt("/goal Write the guide");
  expect(requests).toHaveLength(4);
  expect(getLastMessageText(requests[2])).toContain("Write the guide");
  expect(JSON.parse(getLastMessageText(requests[3])).goal.status).toBe("complete");
  // The prompt cache requires each request to be a prefix of the next.
  for (const [index, { body }] of requests.slice(1).entries()) {
    expect(body.messages.slice(0, requests[index].messages.length)).toEqual(requests[index].body.messages);
    expect(body.tools).toEqual(requests[index].body.tools);
  }
});

test("a goal pauses at its token budget and its turn limit, and resumes with higher limits", async () => {
  const { requests, replies, pi } = await startGoalSession();
  replies.push(bashReply, bashReply, bashReply, bashReply);
  expect(await pi.sendPrompt("/goal --tokens 0.3k Never stop")).toContain("budget of 300 tokens is exhausted");
  expect(requests).toHaveLength(2);
  expect(await pi.sendPrompt("/goal resume")).toContain("--tokens N");
  expect(await pi.sendPrompt("/goal resume --tokens 1m --turns 2")).toContain("limit of 4 turns");
  expect(requests).toHaveLength(4);
  // Without --turns, a goal at its turn limit gets the default number of additional turns.
  expect(await pi.sendPrompt("/goal resume")).toContain("replied 3 times without using a tool");
});

test("a goal pauses after a failed request and after an abort", async () => {
  const { requests, replies, pi } = await startGoalSession();
  replies.push({ error: { status: 400, message: "bad request" } });
  expect(await pi.sendPrompt("/goal Never stop")).toContain("request failed");

  requests.length = 0;
  replies.push(hangUntilAborted);
  await pi.sendCommand("prompt", { message: "/goal resume" });
  await expect.poll(() => requests.length).toBe(1);
  await pi.sendCommand("abort");
  expect(pi.notifications.at(-1)).toContain("interrupted");
});

test("an unfinished goal is preempted by /loop, replaced only after confirmation, and removed by clear", async () => {
  const { requests, replies, pi } = await startGoalSession();
  const pendingReply = Promise.withResolvers();
  replies.push(() => pendingReply.promise, createToolCallReply("signal_loop_success"));
  await pi.sendCommand("prompt", { message: "/goal Never stop" });
  await pi.sendCommand("prompt", { message: "/loop self" });
  pendingReply.resolve({ text: "ok" });
  await pi.waitUntilIdle();
  expect(pi.notifications.at(-1)).toContain("Goal paused: preempted by /loop");

  requests.length = 0;
  pi.dialogResponses.push({ confirmed: false });
  await pi.sendPrompt("/goal Something else");
  expect(await pi.sendPrompt("/goal")).toMatch(/paused.*\nNever stop/);
  expect(requests).toEqual([]);

  await pi.sendPrompt("/goal clear");
  expect(await pi.sendPrompt("/goal")).toContain("There is no goal");
});

test("a goal persists across a compaction during the run and across a crash", async () => {
  const fixture = createFixture();
  const { requests, replies } = await serveReplies(fixture);
  addSettings(fixture, { compaction: { keepRecentTokens: 100 }, defaultTools: ["+create_goal"] });
  const pi = startRpc(fixture, buildExtensionArgs("goal"));
  const longReply = { ...bashReply, text: "words ".repeat(200) };
  const summaryReply = { text: "A summary that forgets everything" };
  replies.push(
    createToolCallReply("create_goal", { objective: "Paint the shed" }),
    createToolCallReply("create_goal", { objective: "Rest" }),
    longReply,
  );
  replies.push(
    { ...longReply, usage: { prompt: 30_000, cached: 0, output: 1 } },
    summaryReply,
    bashReply,
    hangUntilAborted,
  );
  await pi.sendCommand("prompt", { message: "Set a goal" });
  await expect.poll(() => replies.length).toBe(0);
  expect(getLastMessageText(requests[2])).toContain("There is a goal already");
  const [firstRequest, secondRequest] = requests.slice(-2);
  expect(firstRequest.messages[1].text).toContain(summaryReply.text);
  expect(firstRequest.messages[2].text).toContain("Paint the shed");
  expect(secondRequest.messages.slice(0, firstRequest.messages.length)).toEqual(firstRequest.messages);

  pi.kill();
  replies.push({ text: "Where was I?" }, completeGoalReply, { text: "Painted" });
  const { stdout, exitCode } = await fixture.runPi([...buildExtensionArgs("goal"), "--continue", "-p", "Go on"]);
  expect([stdout, exitCode]).toEqual(["Painted", 0]);
  expect(getAllMessageText(requests.at(-3))).toContain("Paint the shed");
});

test("in print mode, /goal waits for the run and exits with 1 if the goal is incomplete", async () => {
  const fixture = createFixture();
  await serveReplies(fixture);
  const { stderr, exitCode } = await fixture.runPi([...buildExtensionArgs("goal"), "-p", "/goal --turns 2 Tidy up"]);
  expect(stderr).toContain("limit of 2 turns");
  expect(exitCode).toBe(1);
});
