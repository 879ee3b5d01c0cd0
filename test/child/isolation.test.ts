// The resource limits and the sandbox of a child, through the built command.
import { expect, test } from "vitest";
import {
  callBash,
  callWrite,
  createReply,
  EPIC_BRANCH,
  EPIC_ID,
  getLastMessage,
  getTodoId,
  getTodoTitle,
  hangUntilAborted,
  listLandedIds,
  readTodo,
  replyWithCompletedTodo,
  runEpic,
  writeEpic,
} from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";
import { listTodoRequests } from "./support.ts";

test("a command over the memory limit fails alone with a hint, output is truncated, and job counts follow --cpus", async () => {
  const fixture = createFixture();
  fixture.commitFiles(
    { jest: "const all = []; setInterval(() => all.push(Buffer.alloc(5e7, 1)), 50);" },
    "Add a script that leaks memory",
  );
  writeEpic(fixture, { leak: {}, yes: {}, env: {} });
  const commands = { leak: "node jest", yes: "yes | head -c 200M", env: "echo $CARGO_BUILD_JOBS $MAKEFLAGS" };
  const server = await fixture.startServer((request) =>
    request.turn === 0 ? createReply(callBash(commands[getTodoTitle(request)])) : replyWithCompletedTodo(request),
  );

  const { exitCode, filterEvents } = await runEpic(fixture, ["--memory", "400M", "--cpus", "1"], {
    env: { MAKEFLAGS: "-j47" },
  });

  expect(exitCode).toBe(0);
  expect(filterEvents({ type: "attempt_failed" })).toEqual([]);
  expect(getLastMessage(listTodoRequests(server, "leak")[1])).toMatch(/exceeded the 400MB memory limit.*--maxWorkers/);
  expect(getLastMessage(listTodoRequests(server, "yes")[1]).length).toBeLessThan(40_000);
  expect(getLastMessage(listTodoRequests(server, "env")[1]).trim()).toBe("1 -j1");
});

test("a child is not sent the checkout's path, cannot write outside its workspace, and cannot push", async () => {
  const fixture = createFixture();
  const remote = `${fixture.root}/remote.git`;
  fixture.runGit("init", "-q", "--bare", remote);
  fixture.runGit("remote", "add", "origin", remote);
  fixture.commitFiles({ "AGENTS.md": `Work in ${fixture.repo}/src.` }, "Add instructions");
  fixture.writeFile(`${fixture.home}/allowed/keep`, "");
  fixture.writeFile(`${fixture.agentDir}/swarm.json`, { writable: ["~/allowed"] });
  writeEpic(fixture, { a: { body: `Edit ${fixture.repo}/README.md.` } });
  const calls = [
    callWrite(`${fixture.repo}/README.md`, "outside"),
    callWrite("../outside", "outside"),
    callBash(`ln -s ${fixture.home} link`),
    callWrite("link/outside", "outside"),
    callBash(`rm link; echo outside > ${fixture.repo}/README.md`),
    callBash("touch ~/outside"),
    callBash("git branch outside; git commit -q --allow-empty -m outside; git update-ref refs/heads/main HEAD"),
    callBash("git push origin HEAD:refs/heads/outside"),
    callBash("touch ~/allowed/made"),
  ];
  const server = await fixture.startServer((request) =>
    calls[request.turn] ? createReply(calls[request.turn]) : replyWithCompletedTodo(request),
  );
  const mainCommit = fixture.runGit("rev-parse", "main");

  const { exitCode, events } = await runEpic(fixture);

  expect(events[0].terms).toContainEqual({ name: "fence", text: "on" });
  expect(JSON.stringify(server.requests[0].body)).not.toContain(fixture.root);
  expect(exitCode).toBe(0);
  expect(fixture.readFile("README.md")).toBe("# Sample\n");
  expect(fixture.runGit("rev-parse", "main")).toBe(mainCommit);
  expect(fixture.pathExists(`${fixture.home}/outside`)).toBe(false);
  expect(fixture.pathExists(`${fixture.home}/allowed/made`)).toBe(true);
  expect(fixture.runGit("branch", "--format=%(refname:short)").split("\n")).toEqual(["main", EPIC_BRANCH]);
  expect(fixture.runGit("ls-remote", "origin")).toBe("");
  expect(getLastMessage(server.requests[1])).toContain("outside the project");
});

test("--max-time and --max-tokens stop a run, which can then be resumed", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: {}, b: { dependsOn: ["a"] } });
  let script = replyWithCompletedTodo;
  await fixture.startServer((request) => script(request));

  const tokenLimitedRun = await fixture.runCli(["run", EPIC_ID, "--max-tokens", "10"]);
  expect(tokenLimitedRun.exitCode).toBe(1);
  expect(listLandedIds(fixture)).toEqual([getTodoId("a")]);
  expect(tokenLimitedRun.stdout).toMatch(/Stopped: 1 of 2.*\nIt reached --max-tokens/);

  script = hangUntilAborted;
  expect((await fixture.runCli(["run", EPIC_ID, "--max-time", "1s"])).stdout).toContain("It reached --max-time 1s.");

  script = replyWithCompletedTodo;
  expect((await runEpic(fixture)).filterEvents({ type: "attempt_started" })).toMatchObject([
    { attempt: 1, isResumed: true },
  ]);
  expect(readTodo(fixture, EPIC_ID).status).toBe("closed");
});
