// Children that load a role's extensions, through the built command.
import { join } from "node:path";
import { expect, test } from "vitest";
import {
  callReport,
  callTool,
  callWrite,
  createReply,
  EPIC_BRANCH,
  getLastMessage,
  getTodoTitle,
  listFixtureProcesses,
  replyWithCompletedTodo,
  runEpic,
  writeEpic,
} from "../../support/epic.ts";
import { createFixture } from "../../support/fixtures.ts";

const RECALL_EXTENSION = `export default (pi) => pi.registerTool({
  name: "recall", label: "recall", description: "Recall a fact.", parameters: { type: "object", properties: {} },
  execute: async () => ({ content: [{ type: "text", text: "Tabs, not spaces." }] }),
});`;

test("only the configured role gets an extension's tools or Pi's codemode, which cannot write outside the workspace", async () => {
  const fixture = createFixture();
  fixture.writeFile(join(fixture.agentDir, "memory.js"), RECALL_EXTENSION);
  const scripter = { extensions: ["builtin:codemode"], tools: ["read", "bash", "edit", "write", "codemode"] };
  fixture.writeFile(join(fixture.agentDir, "swarm.json"), {
    roles: { coder: { extensions: ["memory.js"] }, scripter },
  });
  writeEpic(fixture, { memo: {}, code: { tags: ["role:scripter"] } });
  const code = `
    await Promise.all(["x", "y"].map((name) => tools.write({ path: name + ".txt", content: name })));
    await tools.edit({ patch: "*** Begin Patch\\n*** Add File: z.txt\\n+z\\n*** End Patch" });
    const outside = await tools.write({ path: "../escaped.txt", content: "" }).catch(String);
    return [await tools.bash({ command: "cat x.txt y.txt z.txt" }), outside];`;
  const { requests } = await fixture.startServer((request) => {
    if (request.turn > 0)
      return createReply(callWrite(`${getTodoTitle(request)}.txt`, getLastMessage(request)), callReport());
    return createReply(getTodoTitle(request) === "memo" ? callTool("recall", {}) : callTool("codemode", { code }));
  });

  const { exitCode, all } = await runEpic(fixture);
  expect(exitCode, all).toBe(0);
  const listToolNames = (title) => requests.find((request) => getTodoTitle(request) === title).tools.toSorted();
  expect(listToolNames("memo")).toEqual(["bash", "edit", "read", "recall", "report", "write"]);
  expect(listToolNames("code")).toEqual(["bash", "codemode", "edit", "read", "report", "write"]);
  expect(fixture.runGit("show", `${EPIC_BRANCH}:memo.txt`)).toBe("Tabs, not spaces.");
  expect(fixture.runGit("show", `${EPIC_BRANCH}:code.txt`)).toMatch(/xyz.*outside the project/s);
  expect(fixture.runGit("show", `${EPIC_BRANCH}:y.txt`)).toBe("y");
});

test.each([
  ['pi.on("session_before_switch", () => ({ cancel: true }))', "cancelled switch_session"],
  ['pi.on("input", () => ({ action: "handled" }))', "consumed the prompt"],
])("an extension that runs %s fails the attempt with the cause", async (handler, cause) => {
  const fixture = createFixture();
  const extension = fixture.writeFile(`${fixture.home}/interfering.js`, `export default (pi) => ${handler};`);
  fixture.writeFile(`${fixture.agentDir}/swarm.json`, { roles: { coder: { extensions: [extension] } } });
  writeEpic(fixture, { a: {} });
  await fixture.startServer(replyWithCompletedTodo);

  const { filterEvents } = await runEpic(fixture, ["--attempts", "1"]);

  expect(filterEvents({ type: "attempt_failed" })[0].why).toContain(cause);
});

test("a child is killed if an extension blocks its shutdown", async () => {
  const fixture = createFixture();
  const extension = fixture.writeFile(
    `${fixture.home}/blocking.js`,
    `export default (pi) => pi.on("session_shutdown", ({ reason }) => reason === "quit" && new Promise(() => setInterval(() => {}, 1000)));`,
  );
  fixture.writeFile(`${fixture.agentDir}/swarm.json`, { roles: { coder: { extensions: [extension] } } });
  writeEpic(fixture, { a: {} });
  await fixture.startServer(replyWithCompletedTodo);

  expect((await runEpic(fixture)).exitCode).toBe(0);
  expect(listFixtureProcesses(fixture)).toEqual([]);
});
