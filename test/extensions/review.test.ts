import { join } from "node:path";
import { expect, test } from "vitest";
import { createFixture } from "../support/fixtures.ts";
import {
  buildExtensionArgs,
  createToolCallReply,
  getAllMessageText,
  getLastMessageText,
  serveReplies,
  startRpc,
  startTui,
} from "./pi.ts";

const finding = { priority: "P1", file: "app.js", line: 1, problem: "Divides by zero" };
const rejectingReply = createToolCallReply("review", {
  verdict: "needs attention",
  findings: [finding],
  notes: ["Adds a dependency"],
});
const approvingReply = createToolCallReply("review", { verdict: "correct", findings: [] });
const createWriteReply = (content) => createToolCallReply("write", { path: "app.js", content });

async function createReviewFixture() {
  const fixture = createFixture({ "app.js": "one\n", "REVIEW_GUIDELINES.md": "Mind the zeroes.\n" });
  return { fixture, ...(await serveReplies(fixture)) };
}

test("/review rejects an empty diff and invalid targets, and /end-review requires an active review", async () => {
  const { fixture } = await createReviewFixture();
  const pi = startRpc(fixture, buildExtensionArgs("review"));
  expect(await pi.sendPrompt("/review uncommitted")).toContain("nothing to review");
  expect(await pi.sendPrompt("/review branch missing")).toContain('no branch or commit "missing"');
  expect(await pi.sendPrompt("/review commit --output=x")).toContain("Usage");
  expect(await pi.sendPrompt("/review folder missing")).toContain("missing does not exist");
  expect(await pi.sendPrompt("/end-review")).toContain("No review is active");
});

test("a review is read-only, receives the diff without the conversation, and returns its findings", async () => {
  const { fixture, requests, replies } = await createReviewFixture();
  const pi = startRpc(fixture, buildExtensionArgs("review"));
  await pi.sendPrompt("My secret plan");
  fixture.writeFile("app.js", "two\n");
  fixture.writeFile("new file.js", "untracked\n");
  const statusBefore = fixture.runGit("status", "--porcelain");
  replies.push(createWriteReply("overwritten\n"), rejectingReply);
  await pi.sendPrompt("/review uncommitted --extra Look at it's edges");
  expect(requests[1].tools.toSorted()).toEqual(["find", "grep", "ls", "read", "review"]);
  for (const expectedText of ["-one\n+two", "+untracked", "Mind the zeroes.", "Look at it's edges"]) {
    expect(getLastMessageText(requests[1])).toContain(expectedText);
  }
  expect(getAllMessageText(requests[1])).not.toContain("secret plan");
  expect([fixture.readFile("app.js"), fixture.runGit("status", "--porcelain")]).toEqual(["two\n", statusBefore]);
  expect(await pi.sendPrompt("/review uncommitted")).toContain("A review is already active");

  await pi.sendPrompt("/end-review summary");
  await pi.sendPrompt("And now?");
  expect(requests.at(-1).tools).toEqual(requests[0].tools);
  expect(getAllMessageText(requests.at(-1))).toMatch(
    /secret plan.*\[P1\] app.js:1 Divides by zero.*Adds a dependency/s,
  );
  expect(getAllMessageText(requests.at(-1))).not.toContain("<diff>");
});

test("--here keeps the conversation, and a review without a valid verdict has no findings to fix", async () => {
  const { fixture, requests, replies } = await createReviewFixture();
  const pi = startRpc(fixture, buildExtensionArgs("review"));
  await pi.sendPrompt("My secret plan");
  replies.push({ text: "LGTM" }, createToolCallReply("review", { verdict: "needs attention", findings: [] }));
  expect(await pi.sendPrompt("/review commit HEAD --here")).toContain("without a verdict");
  expect(getAllMessageText(requests.at(-1))).toMatch(/secret plan.*\+one.*needs at least one finding/s);
  expect(await pi.sendPrompt("/end-review fix")).toContain("no findings to fix");
  expect(await pi.sendPrompt("/end-review")).toBe("");
});

test("a branch review diffs against the merge base, and writes a large diff to a file", async () => {
  const { fixture, requests, replies } = await createReviewFixture();
  const pi = startRpc(fixture, buildExtensionArgs("review"));
  fixture.runGit("checkout", "-q", "-b", "topic");
  fixture.commitFiles({ "app.js": "line\n".repeat(10_000) }, "Grow");
  fixture.runGit("checkout", "-q", "main");
  fixture.commitFiles({ "other.js": "elsewhere\n" }, "Move on");
  fixture.runGit("checkout", "-q", "topic");
  replies.push(approvingReply);
  await pi.sendPrompt("/review branch main");
  const diff = fixture.readFile(/Read it from (\S+),/.exec(getLastMessageText(requests.at(-1)))[1]);
  expect(diff).toContain("+line");
  expect(diff).not.toContain("elsewhere");
});

test("the fix loop ends after an approving review, a fix that changes nothing, or ten reviews", async () => {
  const { fixture, requests, replies } = await createReviewFixture();
  fixture.writeFile("app.js", "two\n");
  const pi = startRpc(fixture, buildExtensionArgs("review"));
  replies.push(rejectingReply, createWriteReply("three\n"), { text: "Fixed" }, approvingReply);
  expect(await pi.sendPrompt("/review uncommitted --fix")).toBe("");
  expect(getLastMessageText(requests[1])).toContain("Divides by zero");
  expect(getLastMessageText(requests[3])).toContain("+three");
  expect(getAllMessageText(requests[3])).not.toContain("Divides by zero");

  replies.push(rejectingReply);
  expect(await pi.sendPrompt("/review uncommitted --fix")).toContain("the model changed nothing. 1 finding to fix");
  for (let index = 0; index < 10; index++)
    replies.push(rejectingReply, createWriteReply(`${index}\n`), { text: "Fixed" });
  expect(await pi.sendPrompt("/review folder . --fix")).toContain("the limit of 10 reviews was reached");
  expect(fixture.readFile("app.js")).toBe("8\n");
});

test("a pull request URL is passed to gh unparsed, and /end-review restores the branch after a restart", async () => {
  const { fixture, requests, replies } = await createReviewFixture();
  fixture.runGit("checkout", "-q", "-b", "proposal");
  fixture.commitFiles({ "app.js": "proposed\n" }, "Propose");
  fixture.runGit("checkout", "-q", "main");
  const url = "https://github.com/other/fork/pull/7";
  const ghScript = `#!/bin/sh\n[ "$3" = ${url} ] || exit 1\ncase $2 in diff) git diff main proposal;; checkout) git checkout proposal;; esac\n`;
  fixture.writeFile(join(fixture.root, "bin/gh"), ghScript, { mode: 0o755 });
  fixture.env.PATH = `${fixture.root}/bin:${fixture.env.PATH}`;
  const pi = startRpc(fixture, buildExtensionArgs("review"));

  fixture.writeFile("app.js", "mine\n");
  expect(await pi.sendPrompt(`/review pr ${url}`)).toContain("Commit or stash");
  fixture.runGit("checkout", "app.js");
  replies.push(rejectingReply);
  await pi.sendPrompt(`/review pr ${url} --here`);
  expect(getLastMessageText(requests[0])).toContain("+proposed");
  expect(fixture.readFile("app.js")).toBe("proposed\n");

  pi.kill();
  await fixture.runPi([...buildExtensionArgs("review"), "--continue", "-p", "/end-review"]);
  await fixture.runPi([...buildExtensionArgs("review"), "--continue", "-p", "Next"]);
  expect(fixture.runGit("branch", "--show-current")).toBe("main");
  expect(requests.at(-1).tools).toEqual(["read", "bash", "edit", "write"]);
});

test("in print mode, the findings are written to stdout and determine the exit code", async () => {
  const { fixture, replies } = await createReviewFixture();
  replies.push(rejectingReply, approvingReply);
  const rejectedResult = await fixture.runPi([...buildExtensionArgs("review"), "-p", "/review"]);
  expect(rejectedResult.stdout).toContain("- [P1] app.js:1 Divides by zero");
  expect(rejectedResult.exitCode).toBe(1);
  expect(await fixture.runPi([...buildExtensionArgs("review"), "-p", "/review"])).toMatchObject({
    stdout: "Verdict: correct",
    exitCode: 0,
  });
});

test("in TUI mode, the picker preselects the uncommitted changes, and /end-review fixes the findings", async () => {
  const { fixture, replies } = await createReviewFixture();
  fixture.writeFile("app.js", "two\n");
  replies.push({ text: "Good morning" }, rejectingReply, createWriteReply("three\n"), { text: "Fix applied" });
  const terminal = await startTui(fixture, buildExtensionArgs("review"), { rows: 50 });
  terminal.submitText("First words");
  await terminal.waitForText("Good morning");
  terminal.submitText("/review");
  await terminal.waitForText("→ Uncommitted changes");
  terminal.pressKeys("Enter");
  await terminal.waitForText("Verdict: needs attention");
  await terminal.waitForText("/end-review returns");
  expect(terminal.captureScreen()).not.toContain("First words");
  terminal.submitText("/end-review");
  await terminal.waitForText("Return and fix the findings");
  terminal.pressKeys("Down", "Enter");
  await terminal.waitForText("Fix applied");
  expect(terminal.captureScreen()).toContain("Good morning");
  expect(fixture.readFile("app.js")).toBe("three\n");
});
