import { expect, test } from "vitest";
import { createFixture } from "../support/fixtures.ts";
import { buildExtensionArgs, getLastMessageText, serveReplies, startRpc, startTui } from "./pi.ts";

const replyWithQuestions = { text: "Two things:\n1. Which **database**?\n2. Which port?\n```\na ? b : c\n```" };
const questions = [{ question: "Which database?", context: "SQLite or Postgres" }, { question: "Which port?" }];

test("the form accepts multiline answers, restores a draft and sends the answers", async () => {
  const fixture = createFixture();
  const { requests, replies } = await serveReplies(fixture);
  replies.push(
    replyWithQuestions,
    { text: `Sure!\n\`\`\`json\n${JSON.stringify({ questions })}\n\`\`\`` },
    { text: "Thank you" },
  );
  const terminal = await startTui(fixture, buildExtensionArgs("answer"));
  terminal.submitText("Plan it");
  await terminal.waitForText("Which port?");
  await expect.poll(terminal.captureScreen).not.toContain("Working");
  // The CSI u sequence for Ctrl+.
  terminal.typeText("\x1b[46;5u");
  await terminal.waitForText("SQLite or Postgres");
  terminal.typeText("SQLite\x1b[13;2ufor now");
  terminal.pressKeys("Tab");
  await terminal.waitForText("Question 2 of 2");
  terminal.pressKeys("Escape");
  await terminal.waitForText("Nothing was sent");

  terminal.submitText("/answer");
  await terminal.waitForText(/Question 1 of 2.*for now/s);
  terminal.pressKeys("Enter", "Enter");
  await terminal.waitForText("1 of 2 answered");
  terminal.pressKeys("Enter");
  await terminal.waitForText("Thank you");
  expect(requests).toHaveLength(3);
  expect(getLastMessageText(requests[2])).toBe(
    "Q: Which database?\nA: SQLite\nfor now\n\nQ: Which port?\nA: (unanswered)",
  );
});

test("/answer rejects a missing or incomplete reply", async () => {
  const fixture = createFixture();
  const { replies } = await serveReplies(fixture);
  const pi = startRpc(fixture, buildExtensionArgs("answer"));
  expect(await pi.sendPrompt("/answer")).toContain("no reply");
  replies.push({ text: "Which", finishReason: "length" });
  await pi.sendPrompt("Plan it");
  expect(await pi.sendPrompt("/answer")).toContain("is incomplete");
});

test("extraction uses only the current model, and falls back to lines with a question mark", async () => {
  const fixture = createFixture();
  const { requests, replies } = await serveReplies(fixture);
  const otherProvider = await fixture.startServer(() => ({ text: "{}" }), {
    provider: "anthropic",
    models: ["claude-haiku-4-5"],
  });
  const pi = startRpc(fixture, buildExtensionArgs("answer"));

  replies.push(replyWithQuestions, { text: "I cannot do JSON" });
  await pi.sendPrompt("Plan it");
  pi.dialogResponses.push({ value: "Postgres" }, { value: "5432" });
  expect(await pi.sendPrompt("/answer")).toContain("Question extraction failed");
  expect(getLastMessageText(requests.at(-1))).toBe("Q: Which database?\nA: Postgres\n\nQ: Which port?\nA: 5432");
  expect(otherProvider.requests).toEqual([]);
});
