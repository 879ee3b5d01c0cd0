import { expect, test } from "vitest";
import { RunState } from "../../orchestrator/journal/run-state.ts";
import { formatRunHeader } from "../../orchestrator/view/event-lines.ts";
import { renderTimeline } from "../../orchestrator/view/report/timeline.ts";
import { createRunStartedEvent } from "./events.ts";

test('the run header labels the configuration entry "fence" as "sandbox"', () => {
  const configEntries = [
    { name: "fence", text: "on" },
    { name: "check", text: "make" },
  ];
  expect(formatRunHeader("e", "Title", configEntries)).toEqual(["TODO-e Title", "  sandbox  on", "  check    make"]);
});

test("a run's timeline has only that run's attempts, and a resumed attempt is in both timelines", () => {
  const createAttemptEvent = (todo, at, isResumed) => ({
    type: "attempt_started",
    todo,
    at,
    isResumed,
    attempt: 1,
    lane: "/workspace",
  });
  const firstRun = [
    createRunStartedEvent({ at: 0 }),
    createAttemptEvent("a", 50, false),
    { type: "run_ended", at: 100, outcome: "interrupted" },
  ];
  const secondRun = [
    createRunStartedEvent({ at: 200 }),
    createAttemptEvent("a", 200, true),
    { type: "closed", todo: "a", at: 225 },
    createAttemptEvent("b", 275, false),
    { type: "closed", todo: "b", at: 300 },
  ];
  const epicState = new RunState();
  for (const event of [...firstRun, ...secondRun]) epicState.apply(event);
  const listBars = (events) =>
    [
      ...renderTimeline(events, epicState).source.matchAll(/class="bar (\w+)" href="#TODO-(\w+)".*?style="(.*?)"/gs),
    ].map((match) => match.slice(1));

  expect(listBars(firstRun)).toEqual([["waiting", "a", "left:50.00%;width:50.00%"]]);
  expect(listBars(secondRun)).toEqual([
    ["closed", "a", "left:0.00%;width:25.00%"],
    ["closed", "b", "left:75.00%;width:25.00%"],
  ]);
});
