import { describe, expect, test } from "vitest";
import { sendCommandToRun } from "../../orchestrator/control/client.ts";
import { JournalReader } from "../../orchestrator/journal/reader.ts";
import {
  findRunDirectory,
  getTodoId,
  hangUntilAborted,
  replyWithCompletedTodo,
  startRun,
  writeEpic,
} from "../support/epic.ts";
import { shareScenario } from "../support/scenario.ts";

describe("a run whose first request hangs", () => {
  const scenario = shareScenario(async (fixture) => {
    writeEpic(fixture, { a: {}, b: { dependsOn: ["a"] } });
    const firstRequest = Promise.withResolvers();
    const server = await fixture.startServer((request) => {
      firstRequest.resolve();
      return server.requests.length === 1 ? hangUntilAborted(request) : replyWithCompletedTodo(request);
    });
    const run = startRun(fixture);
    const startEvent = await run.waitForEvent({ type: "run_started" });
    const reader = new JournalReader(`${findRunDirectory(fixture)}/journal.jsonl`);
    const earlyEvents = reader.readNewEvents();
    await firstRequest.promise;

    const activityReply = await sendCommandToRun(startEvent, { type: "activity" });
    const captureError = (command) => sendCommandToRun(startEvent, command).catch((error) => error);
    const killError = await captureError({ type: "kill", todo: getTodoId("b") });
    const steerError = await captureError({ type: "steer", todo: getTodoId("a"), text: " " });
    await sendCommandToRun(startEvent, { type: "retry", todo: getTodoId("a") });

    const result = await run.exited;
    const journalEvents = [...earlyEvents, ...reader.readNewEvents()];
    return { ...result, startEvent, activityReply, killError, steerError, journalEvents };
  });

  test("lists the running child in its activity", () => {
    expect(scenario.activityReply.activity.children).toMatchObject([{ todo: getTodoId("a") }]);
  });

  test("rejects kill for a todo that has not started", () => {
    expect(scenario.killError.message).toContain("has no child to kill");
  });

  test("rejects a blank steer", () => {
    expect(scenario.steerError.message).toContain("must not be empty");
  });

  test("finishes after a retry", () => {
    expect(scenario.exitCode, scenario.all).toBe(0);
  });

  test("prints the same events as a concurrent reader gets from its journal", () => {
    expect(scenario.journalEvents).toEqual(scenario.events);
  });

  test("is reported as unreachable after it has exited", async () => {
    await expect(sendCommandToRun(scenario.startEvent, { type: "stop" })).rejects.toThrow("is unreachable");
  });
});
