import { linkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
  callBash,
  callReport,
  callWrite,
  createReply,
  EPIC_BRANCH,
  EPIC_ID,
  getLastMessage,
  getTodoId,
  getTodoTitle,
  listLandedIds,
  replyWithCompletedTodo,
  runEpic,
  startRun,
  writeEpic,
} from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";

test("a reused workspace has none of a failed todo's changes, and retains the ignored files of checks", async () => {
  const fixture = createFixture({ "README.md": "# Sample\n", ".gitignore": "out\ncache\n" });
  writeEpic(fixture, { a: { verify: "touch cache untracked" }, b: { dependsOn: ["a"] }, c: { dependsOn: ["a"] } });
  const modifyCommand =
    "echo x >> README.md; git commit -qam Temporary; mkdir -p out/deep new; touch out/deep/log new/file; git clone -q . nested; rm .git";
  const server = await fixture.startServer((request) => {
    if (getTodoTitle(request) === "a" || request.turn > 0) return replyWithCompletedTodo(request);
    const isFirstDependent = server.requests.length === 2;
    return isFirstDependent
      ? createReply(callBash(modifyCommand), callReport("blocked", "Why?"))
      : createReply(callBash("git status -s --ignored; ls; git log -1 --format=%s"));
  });

  const { filterEvents } = await runEpic(fixture, ["--jobs", "1"]);
  expect(new Set(filterEvents({ type: "attempt_started" }).map((event) => event.lane)).size).toBe(1);
  expect(getLastMessage(server.requests.at(-1)).trim().split("\n")).toEqual([
    "!! cache",
    "README.md",
    "a.txt",
    "cache",
    "a",
  ]);
  expect(listLandedIds(fixture)).toHaveLength(2);
});

test("a check that passes only because of an ignored file is rejected, with the reason", async () => {
  const fixture = createFixture({ ".gitignore": "gen\n" });
  writeEpic(fixture, { a: { verify: "test -d gen || test -e data.txt" } });
  const server = await fixture.startServer(({ turn }) =>
    createReply(callWrite("a.txt", "a"), callWrite(turn === 0 ? "gen/deep/data.txt" : "data.txt", "1"), callReport()),
  );
  expect((await runEpic(fixture)).exitCode).toBe(0);
  expect(getLastMessage(server.requests[1])).toContain(
    "Git ignores gen/deep/data.txt, so what you wrote there cannot land",
  );
  expect(fixture.runGit("diff", "--name-only", "main", EPIC_BRANCH)).toBe("a.txt\ndata.txt");
});

test("a workspace gets only the ignored files in .worktreeinclude, and no variable that points into the checkout", async () => {
  const fixture = createFixture({
    ".gitignore": ".env*\nbin\n",
    ".worktreeinclude": "\ufeff.env \r# .env.production\r\nnotes.txt\n",
  });
  for (const file of [".env", "api/.env", ".env.production", "notes.txt"]) fixture.writeFile(file, "original\n");
  fixture.writeFile("bin/tool", "#!/bin/sh\n", { mode: 0o755 });
  const assertions = [
    'test "$(cat .env api/.env | uniq)" = original',
    "! ls .env.production && ! ls note* && ! command -v tool",
    'test "$VIRTUAL_ENV,$PYTHONPATH" = ,/opt/lib',
  ];
  writeEpic(fixture, { a: { verify: assertions.join(" && ") } });
  await fixture.startServer((request) =>
    createReply(callWrite(".env", "modified\n"), ...replyWithCompletedTodo(request).calls),
  );
  const env = {
    PATH: `${fixture.repo}/bin:${fixture.env.PATH}`,
    VIRTUAL_ENV: `${fixture.repo}/bin`,
    PYTHONPATH: `${fixture.repo}:/opt/lib`,
  };
  const { exitCode, all } = await runEpic(fixture, [], { env });
  expect(exitCode, all).toBe(0);
  expect([fixture.runGit("diff", "--name-only", "main", EPIC_BRANCH), fixture.readFile(".env")]).toEqual([
    "a.txt",
    "original\n",
  ]);
});

test("a check that fails only in a workspace is reported with its output and a hint about .worktreeinclude", async () => {
  const fixture = createFixture({ ".gitignore": ".env\n" });
  fixture.writeFile(".env", "");
  writeEpic(fixture, { a: {} });
  await fixture.startServer(replyWithCompletedTodo);
  const { stdout } = await fixture.runCli(["run", EPIC_ID, "--verify", "test -e a.txt || cat .env"]);
  expect(stdout).toMatch(/\.worktreeinclude\. Its output ends: cat: \.env: No such file/);
});

test("a new hard link to a package file does not count as a change by the child", async () => {
  const fixture = createFixture();
  fixture.writeFile(".pi/swarm.json", {
    setup: "mkdir -p node_modules/shared; echo ran >> node_modules/shared/index.js",
  });
  writeEpic(fixture, { a: { verify: "test $(ls -l node_modules/shared/index.js | awk '{ print $2 }') = 2" } });
  await fixture.startServer(async (request) => {
    const { lane: workspacePath } = await run.waitForEvent({ type: "attempt_started" });
    if (request.turn === 0)
      linkSync(join(workspacePath, "node_modules/shared/index.js"), join(fixture.root, "other-workspace"));
    return replyWithCompletedTodo(request);
  });
  const run = startRun(fixture);
  expect((await run.exited).exitCode).toBe(0);
});

test("submodules are checked out from the user's copy, and changes inside a submodule are rejected", async () => {
  const fixture = createFixture();
  fixture.runGit("clone", "-q", ".", "../library");
  fixture.runGit(
    "-c",
    "protocol.file.allow=always",
    "submodule",
    "add",
    "-q",
    join(fixture.root, "library"),
    "vendor/library",
  );
  fixture.writeFile("vendor/library/unpushed.txt", "");
  fixture.runGit("-C", "vendor/library", "add", ".");
  fixture.runGit("-C", "vendor/library", "commit", "-qm", "Not pushed");
  fixture.runGit("commit", "-qam", "Add the library");
  const originalConfig = fixture.readFile(".git/config");
  writeEpic(fixture, { a: { verify: "test -e vendor/library/unpushed.txt" } });
  const commands = ["echo edited >> README.md", "git commit -qam Inside", "git reset -q --hard HEAD~"];
  const server = await fixture.startServer((request) =>
    createReply(callBash(`cd vendor/library && ${commands[request.turn]}`), ...replyWithCompletedTodo(request).calls),
  );

  const { exitCode, all } = await runEpic(fixture);
  expect(exitCode, all).toBe(0);
  const expectedRejection = expect.stringContaining("vendor/library is a git repository of its own");
  expect(server.requests.slice(1).map(getLastMessage)).toEqual([expectedRejection, expectedRejection]);
  expect([listLandedIds(fixture), fixture.runGit("diff", "--name-only", "main", EPIC_BRANCH)]).toEqual([
    [getTodoId("a")],
    "a.txt",
  ]);
  expect([fixture.readFile(".git/config"), fixture.runGit("-C", "vendor/library", "status", "-s")]).toEqual([
    originalConfig,
    "",
  ]);
});

test("a file that cannot be copied to a workspace or is not UTF-8 is reported before the run starts", async () => {
  const fixture = createFixture({ ".gitignore": ".env\n", ".worktreeinclude": ".env\n" });
  fixture.writeFile(".env", "");
  fixture.writeFile(join(fixture.home, "cp"), "#!/bin/sh\necho 'No space left on device' >&2; exit 1\n", {
    mode: 0o755,
  });
  writeEpic(fixture, { a: {} });
  await fixture.startServer(replyWithCompletedTodo);
  expect.soft(await runEpic(fixture, [], { env: { PATH: `${fixture.home}:${fixture.env.PATH}` } })).toMatchObject({
    exitCode: 2,
    stderr: "pi-swarm: .env cannot be copied to a workspace: No space left on device",
  });
  fixture.writeFile("AGENTS.md", Buffer.from("\ufeffUse tabs.", "utf16le"));
  expect(await runEpic(fixture)).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("AGENTS.md is not UTF-8"),
  });
});
