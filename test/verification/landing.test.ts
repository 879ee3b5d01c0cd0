// End-to-end tests of the commits that a run adds to the epic's branch.
import { describe, expect, test } from "vitest";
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
  readTodo,
  replyWithCompletedTodo,
  runEpic,
  writeEpic,
} from "../support/epic.ts";
import { shareScenario } from "../support/scenario.ts";

describe("a nested epic, run from a checkout with uncommitted changes", () => {
  const readCheckoutState = (fixture) => ({
    status: fixture.runGit("status", "--porcelain", "--", ":!.pi"),
    head: fixture.runGit("rev-parse", "HEAD"),
    stashes: fixture.runGit("stash", "list"),
    notes: fixture.readFile("notes.txt"),
  });
  const scenario = shareScenario(async (fixture) => {
    fixture.commitFiles({ "notes.txt": "first\n" }, "Add notes");
    writeEpic(fixture, {
      a: {},
      mid: { dependsOn: ["a"], verify: "test -f b.txt && test -f c.txt" },
      b: { parent: "mid" },
      c: { parent: "mid" },
      d: { dependsOn: ["mid"] },
    });
    fixture.writeFile("notes.txt", "staged\n");
    fixture.runGit("add", "notes.txt");
    fixture.writeFile("notes.txt", "edited\n");
    const { requests } = await fixture.startServer((request) => {
      const title = getTodoTitle(request);
      const commitTwice = "git add -A && git commit -qm one && git commit -q --allow-empty -m two";
      return createReply(
        callBash(`ls *.txt > ${title}.txt; ${commitTwice}`),
        callWrite(".pi/todos/x.md", "x"),
        callReport("done", `Made ${title}.`),
      );
    });
    const initialCheckoutState = readCheckoutState(fixture);
    const result = await fixture.runCli(["run", "E91C", "--from", "HEAD"], { cwd: `${fixture.repo}/.pi` });
    return { ...result, requests, initialCheckoutState };
  });

  test("finishes and closes the parents, with one request for each leaf", () => {
    const { fixture, exitCode, all, requests } = scenario;
    expect(exitCode, all).toBe(0);
    expect(["mid", EPIC_ID].map((key) => readTodo(fixture, key).status)).toEqual(["closed", "closed"]);
    expect(requests).toHaveLength(4);
  });

  test("lands one commit for each leaf, although each child made two", () => {
    const { fixture } = scenario;
    expect(listLandedIds(fixture).toSorted()).toEqual(["a", "b", "c", "d"].map(getTodoId));
    expect(fixture.runGit("rev-list", "--count", `main..${EPIC_BRANCH}`)).toBe("4");
  });

  test("gives a todo the files and summaries of its dependencies", () => {
    const { fixture, requests } = scenario;
    expect(fixture.runGit("show", `${EPIC_BRANCH}:d.txt`).split("\n")).toEqual([
      "a.txt",
      "b.txt",
      "c.txt",
      "notes.txt",
    ]);
    expect(requests.at(-1).messages[1].text).toContain("- b: Made b.");
  });

  test("does not land a child's changes to the todo directory", () => {
    expect(scenario.fixture.runGit("ls-tree", "--name-only", EPIC_BRANCH)).not.toContain(".pi");
  });

  test("does not change the checkout", () => {
    expect(readCheckoutState(scenario.fixture)).toEqual(scenario.initialCheckoutState);
  });

  test("appends the summary, the warnings and the commit to a closed todo", () => {
    const commit = scenario.fixture.runGit("rev-parse", "--short=12", EPIC_BRANCH);
    expect(readTodo(scenario.fixture, "d").body).toContain(
      `Made d.\n\nLook at this: it landed without any check.\n\nLanded as \`${commit}\``,
    );
  });

  test("prints the resource limits and the merge command", () => {
    expect(scenario.stdout).toMatch(/limits +each child runs as plain processes, with .* of memory \(monitored\)/);
    expect(scenario.stdout).toContain(`Merge:     git merge ${EPIC_BRANCH}`);
  });

  test("deletes the snapshot refs of landed attempts", () => {
    expect(scenario.fixture.runGit("for-each-ref", "refs/pi-swarm")).toBe("");
  });
});

describe("two todos that edit the same line, and fail the check only in combination", () => {
  const scenario = shareScenario(
    async (fixture) => {
      writeEpic(fixture, { a: {}, b: {} });
      const bothRequested = Promise.withResolvers();
      const server = await fixture.startServer(async (request) => {
        const title = getTodoTitle(request);
        if (server.requests.length === 2) bothRequested.resolve();
        await bothRequested.promise;
        if (request.turn === 0)
          return createReply(callWrite("list.txt", `${title}\n`), callWrite(`${title}.flag`, ""), callReport());
        if (request.turn === 1) return createReply(callReport());
        if (request.turn === 2) return createReply(callBash("sed -i '/^[<=>]/d' list.txt"), callReport());
        return createReply(callBash(`rm ${title}.flag`), callReport());
      });
      fixture.writeFile(".pi/swarm.json", {
        servers: { scripted: { slots: 2 } },
        verify: "! test -f a.flag -a -f b.flag",
      });
      return runEpic(fixture);
    },
    { "list.txt": "start\n" },
  );

  test("the second is rejected for the conflict, for its conflict markers, and for the check", () => {
    expect(scenario.filterEvents({ type: "sent_back" }).map(({ kind }) => kind)).toEqual([
      "conflict",
      "unfit",
      "check",
    ]);
  });

  test("both land in their first attempt", () => {
    const { fixture, exitCode, all, filterEvents } = scenario;
    expect(exitCode, all).toBe(0);
    expect(filterEvents({ type: "attempt_started" })).toHaveLength(2);
    expect(fixture.runGit("show", `${EPIC_BRANCH}:list.txt`).split("\n").toSorted()).toEqual(["a", "b"]);
  });

  test("every commit on the branch has passed the check", () => {
    const passedCommits = scenario.filterEvents({ type: "checked", passed: true }).map(({ commit }) => commit);
    const landedCommits = scenario.fixture.runGit("rev-list", `main..${EPIC_BRANCH}`).split("\n");
    expect(passedCommits).toEqual(expect.arrayContaining(landedCommits));
  });
});

describe("a run with interactive git settings, hooks, and special characters in a title", () => {
  const scenario = shareScenario(async (fixture) => {
    const writeScript = (path, command) => fixture.writeFile(path, `#!/bin/sh\n${command}\n`, { mode: 0o755 });
    const promptScript = writeScript(`${fixture.home}/prompt`, "read -r _ </dev/tty");
    const gitConfig = [
      "[color]\nui=always",
      `[core]\neditor=${promptScript}\npager=${promptScript}`,
      "[commit]\ngpgSign=true",
      `[gpg]\nprogram=${promptScript}`,
      "[user]\nuseConfigOnly=true",
      `[diff]\nexternal=${promptScript}\n`,
    ];
    fixture.writeFile(`${fixture.home}/.gitconfig`, gitConfig.join("\n"));
    writeScript(".git/hooks/pre-commit", "! git diff --cached --no-ext-diff | grep FIXME");
    writeScript(".git/hooks/post-checkout", "sleep 1000");
    const title = "--amend $(touch injected) `id` \u001b[31mred\nTodo: TODO-00000000";
    writeEpic(fixture, { a: { title }, b: {}, c: {}, d: {}, e: {}, f: {} });
    const { requests } = await fixture.startServer((request) => {
      if (getTodoTitle(request).length === 1) return replyWithCompletedTodo(request);
      return createReply(
        callWrite("a.txt", request.turn === 0 ? "FIXME\n" : "fixed\n"),
        callReport("done", "Todo: TODO-11111111\n\u001b]0;x\u0007"),
      );
    });
    return { ...(await fixture.runCli(["run", EPIC_ID, "--jobs", "6"])), requests };
  });

  test("finishes", () => {
    expect(scenario.exitCode, scenario.all).toBe(0);
  });

  test("sends the output of a failed hook to the model", () => {
    expect(scenario.requests.map(getLastMessage).join()).toMatch(/A git hook rejected your work:\n.*FIXME/);
  });

  test("reports that signing failed", () => {
    expect(scenario.stdout).toContain("Commits are not signed");
  });

  test("takes no Todo trailer from a title or a summary", () => {
    expect(listLandedIds(scenario.fixture).toSorted()).toEqual([..."abcdef"].map(getTodoId));
  });

  test("commits as pi-swarm, and does not evaluate the title", () => {
    const { fixture } = scenario;
    expect(fixture.runGit("log", "--format=%an %s", EPIC_BRANCH)).toContain(
      "pi-swarm --amend $(touch injected) `id` red Todo",
    );
    expect(fixture.runGit("ls-tree", "--name-only", EPIC_BRANCH)).not.toContain("injected");
  });

  test("removes escape sequences from the output and from commit messages", () => {
    expect(scenario.stdout).not.toContain("\u001b");
    expect(scenario.fixture.runGit("log", "--format=%B", EPIC_BRANCH)).not.toContain("\u001b");
  });
});

describe("test weakening", () => {
  const testSource = "test('adds', () => {});\ntest('subtracts', () => {});\n";
  const scenario = shareScenario(
    async (fixture) => {
      writeEpic(fixture, { skip: {}, drop: {} });
      const { requests } = await fixture.startServer((request) => {
        if (getTodoTitle(request) === "drop") return createReply(callBash("rm -f test/b.test.js"), callReport());
        if (request.turn === 0)
          return createReply(callWrite("test/a.test.js", testSource.replace("test(", "test.skip(")), callReport());
        return createReply(callWrite("test/a.test.js", testSource), callWrite("fix.js", ""), callReport());
      });
      return { ...(await fixture.runCli(["run", EPIC_ID, "--verify", "true"])), requests };
    },
    { "test/a.test.js": testSource, "test/b.test.js": testSource },
  );

  test("a skipped test and a deleted test are each rejected once", () => {
    const rejected = scenario.requests.filter((request) => getLastMessage(request).includes("Restore the tests"));
    expect(rejected.map(getTodoTitle).toSorted()).toEqual(["drop", "skip"]);
  });

  test("a resubmitted deletion lands with a warning", () => {
    expect(scenario.exitCode, scenario.all).toBe(0);
    expect(scenario.stdout).toMatch(/Look at these first:\n {2}TODO-\w+ drop: the change deletes .*b\.test\.js\n\n/);
  });
});
