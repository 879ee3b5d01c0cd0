// Tests MergeQueue on a real git repository. The result of a check is its failure, or undefined if it passed.
import { EventEmitter, once } from "node:events";
import { rmSync } from "node:fs";
import * as fc from "fast-check";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { Repository } from "../../orchestrator/git/repository.ts";
import { raceWithSignal } from "../../orchestrator/system/clock.ts";
import { MergeQueue } from "../../orchestrator/verification/merge-queue.ts";
import { TestFixture } from "../support/test-fixture.ts";

const BRANCH = "target";

let fixture: TestFixture;
let repository: Repository;
let queue: MergeQueue;
let initialCommit: string;

beforeEach(async () => {
  fixture = new TestFixture({ shared: "initial\n" });
  repository = await Repository.open(fixture.repo, fixture.env);
  initialCommit = fixture.runGit("rev-parse", "HEAD");
  resetQueue(initialCommit);
  return () => fixture.dispose();
});

/** Points the branch at `tip`, and creates an empty queue for it. */
function resetQueue(tip) {
  fixture.runGit("branch", "--force", BRANCH, tip);
  queue = new MergeQueue(repository, BRANCH, tip);
}

const readBranchTip = () => fixture.runGit("rev-parse", BRANCH);
const listFiles = (commit) => fixture.runGit("ls-tree", "--name-only", commit).split("\n");

function createChangeSet(files, base = initialCommit) {
  fixture.runGit("switch", "-q", "--detach", base);
  fixture.commitFiles(files, "Snapshot");
  const [commit, tree] = fixture.runGit("rev-parse", "HEAD", "HEAD^{tree}").split("\n");
  return { base, tree, commit, changes: [] };
}

/**
 * Starts a merge. `waitForCheck(index)` resolves to `{ commit, signal, finish }` when that check has started.
 * The check runs until `finish(failure)` is called or its signal is aborted.
 */
function startMerge(changeSet, overrides) {
  const controller = new AbortController();
  const emitter = new EventEmitter();
  const checks = [];
  const intents = [];
  const outcome = queue.merge({
    changeSet,
    commitMessage: "Change\n",
    signal: controller.signal,
    checkCommit(commit, signal) {
      const { promise, resolve } = Promise.withResolvers();
      checks.push({ commit, signal, finish: resolve });
      emitter.emit("check");
      return raceWithSignal(promise, signal);
    },
    findFailure: (failure) => failure,
    recordIntent: (commit) => intents.push({ commit, branchTip: readBranchTip() }),
    onBlocked: (reason) => emitter.emit("blocked", reason),
    ...overrides,
  });
  const waitForCheck = async (index) => {
    while (checks.length <= index) await once(emitter, "check");
    return checks[index];
  };
  const finishCheck = async (index, failure) => (await waitForCheck(index)).finish(failure);
  const blocked = once(emitter, "blocked").then(([reason]) => reason);
  return { outcome, controller, checks, intents, blocked, waitForCheck, finishCheck };
}

/** Starts a merge that adds the file `path`, and waits for its first check. */
async function enqueueFile(path, overrides) {
  const merge = startMerge(createChangeSet({ [path]: `${path}\n` }), overrides);
  await merge.waitForCheck(0);
  return merge;
}

describe("a single change set", () => {
  test("lands as the commit that was checked, with the requested message", async () => {
    const merge = await enqueueFile("a", { commitMessage: "Add a\n" });
    const [{ commit, finish }] = merge.checks;
    finish();
    expect(await merge.outcome).toMatchObject({ kind: "landed", commit, base: initialCommit });
    expect([readBranchTip(), queue.tip]).toEqual([commit, commit]);
    expect(fixture.runGit("log", "--format=%s", `main..${BRANCH}`)).toBe("Add a");
  });

  test("records its intent before the branch moves", async () => {
    const merge = await enqueueFile("a");
    await merge.finishCheck(0);
    const { commit } = await merge.outcome;
    expect(merge.intents).toEqual([{ commit, branchTip: initialCommit }]);
  });

  test("does not land if recordIntent throws", async () => {
    const recordIntent = () => {
      throw new Error("disk full");
    };
    const merge = await enqueueFile("a", { recordIntent });
    await merge.finishCheck(0);
    await expect(merge.outcome).rejects.toThrow("disk full");
    expect(readBranchTip()).toBe(initialCommit);
  });

  test("does not land if its check fails", async () => {
    const merge = await enqueueFile("a");
    await merge.finishCheck(0, "failure");
    const { commit } = merge.checks[0];
    expect(await merge.outcome).toEqual({ kind: "failed", failure: "failure", commit, base: initialCommit });
    expect([readBranchTip(), merge.intents]).toEqual([initialCommit, []]);
  });

  test("does not restore an ancestor that is no longer on the branch", async () => {
    const merge = startMerge(createChangeSet({ a: "" }, createChangeSet({ removed: "" }).commit));
    await merge.finishCheck(0);
    await merge.outcome;
    expect(listFiles(BRANCH)).toEqual(["a", "shared"]);
  });
});

describe("two queued change sets", () => {
  test("are checked concurrently, and land in queue order without another check", async () => {
    const first = await enqueueFile("a");
    const second = await enqueueFile("b");
    expect(listFiles(second.checks[0].commit)).toEqual(["a", "b", "shared"]);
    await second.finishCheck(0);
    await first.finishCheck(0);
    const [{ commit: firstCommit }, secondOutcome] = await Promise.all([first.outcome, second.outcome]);
    expect(secondOutcome).toMatchObject({ kind: "landed", commit: readBranchTip(), base: firstCommit });
    expect([first.checks.length, second.checks.length]).toEqual([1, 1]);
  });

  test("a failure of the first aborts the running check of the second", async () => {
    const first = await enqueueFile("a");
    const second = await enqueueFile("b");
    await first.finishCheck(0, "failure");
    await second.waitForCheck(1);
    expect(second.checks.map(({ signal }) => signal.aborted)).toEqual([true, false]);
  });

  test.for([
    ["passed", undefined],
    ["failed", "inherited failure"],
  ])("if the first fails, the second is checked again without it, although it %s", async ([, staleResult]) => {
    const first = await enqueueFile("a");
    const second = await enqueueFile("b");
    await second.finishCheck(0, staleResult);
    await first.finishCheck(0, "failure");
    await second.finishCheck(1);
    expect(await second.outcome).toMatchObject({ kind: "landed", commit: second.checks[1].commit });
    expect(listFiles(BRANCH)).toEqual(["b", "shared"]);
  });

  test("a failure of the second does not affect the first", async () => {
    const first = await enqueueFile("a");
    const second = await enqueueFile("b");
    await second.finishCheck(0, "failure");
    await first.finishCheck(0);
    const { commit } = await first.outcome;
    expect(await second.outcome).toMatchObject({ kind: "failed", base: commit });
    expect([readBranchTip(), first.checks.length]).toEqual([commit, 1]);
  });

  test("if the first is aborted, it rejects with the reason, and the second lands without it", async () => {
    const first = await enqueueFile("a");
    const second = await enqueueFile("b");
    first.controller.abort(new Error("aborted by the test"));
    await expect(first.outcome).rejects.toBe(first.controller.signal.reason);
    await second.finishCheck(1);
    await second.outcome;
    expect(listFiles(BRANCH)).toEqual(["b", "shared"]);
  });

  test("if the second is aborted, it rejects without waiting for the first", async () => {
    const first = await enqueueFile("a");
    const second = await enqueueFile("b");
    await second.finishCheck(0);
    second.controller.abort(new Error("aborted by the test"));
    await expect(second.outcome).rejects.toBe(second.controller.signal.reason);
    await first.finishCheck(0);
    await first.outcome;
    expect(listFiles(BRANCH)).toEqual(["a", "shared"]);
  });
});

test("a late failure of an invalidated check does not invalidate the entries ahead of it", async () => {
  const first = await enqueueFile("a");
  const second = await enqueueFile("b");
  // This check ignores its signal, like one that ends at the moment of the invalidation.
  const staleCheck = Promise.withResolvers();
  const checkCommit = vi.fn().mockReturnValueOnce(staleCheck.promise);
  const third = startMerge(createChangeSet({ c: "" }), { checkCommit });
  await expect.poll(() => checkCommit).toHaveBeenCalledOnce();
  await second.finishCheck(0, "failure");
  await expect.poll(() => checkCommit.mock.calls[0][1].aborted).toBe(true);

  staleCheck.resolve("inherited failure");
  await expect.poll(() => checkCommit).toHaveBeenCalledTimes(2);

  expect(first.checks[0].signal.aborted).toBe(false);
  await first.finishCheck(0);
  expect((await third.outcome).kind).toBe("landed");
});

describe("a change set that conflicts with a queued one", () => {
  /** Resolves after the second change set has been rebased onto the first. */
  async function startConflictingMerges() {
    const mergeCommits = vi.spyOn(repository, "mergeCommits");
    const first = startMerge(createChangeSet({ shared: "first\n" }));
    const second = startMerge(createChangeSet({ shared: "second\n" }));
    await expect.poll(() => mergeCommits).toHaveResolved();
    return { first, second };
  }

  test("is returned unchecked with conflict markers if that lands", async () => {
    const { first, second } = await startConflictingMerges();
    await first.finishCheck(0);
    const outcome = await second.outcome;
    expect(outcome).toMatchObject({ kind: "conflict", paths: ["shared"], base: readBranchTip() });
    expect(fixture.runGit("show", `${outcome.commit}:shared`)).toMatch(/^<{7} .*\nfirst\n={7}\nsecond\n>{7} /);
    expect(second.checks).toEqual([]);
  });

  test("lands if that fails", async () => {
    const { first, second } = await startConflictingMerges();
    await first.finishCheck(0, "failure");
    await second.finishCheck(0);
    expect((await second.outcome).kind).toBe("landed");
    expect(fixture.runGit("show", `${BRANCH}:shared`)).toBe("second");
  });
});

describe("external changes to the branch", () => {
  test("a commit that is added during the check is kept, and the change set is checked again on it", async () => {
    const merge = await enqueueFile("a");
    const externalCommit = createChangeSet({ external: "" }).commit;
    fixture.runGit("branch", "--force", BRANCH, externalCommit);
    await merge.finishCheck(0);
    await merge.finishCheck(1);
    expect(await merge.outcome).toMatchObject({ kind: "landed", commit: merge.checks[1].commit, base: externalCommit });
    expect(listFiles(BRANCH)).toEqual(["a", "external", "shared"]);
  });

  test("a deleted branch is an error, and is not recreated", async () => {
    const merge = await enqueueFile("a", { recordIntent: () => {} });
    fixture.runGit("branch", "-D", BRANCH);
    await merge.finishCheck(0);
    await expect(merge.outcome).rejects.toThrow(`git could not advance refs/heads/${BRANCH}`);
    expect(fixture.runGit("branch", "--list", BRANCH)).toBe("");
  });

  test("the update is retried while the ref is locked", async () => {
    const merge = await enqueueFile("a");
    const lockPath = fixture.writeFile(`.git/refs/heads/${BRANCH}.lock`, "");
    // The queue resolves the ref only after a failed update.
    const resolveCommit = vi.spyOn(repository, "resolveCommit");
    await merge.finishCheck(0);
    await expect.poll(() => resolveCommit).toHaveResolved();
    rmSync(lockPath);
    expect(await merge.outcome).toMatchObject({ kind: "landed", commit: merge.checks[0].commit });
  });
});

describe("while the branch is checked out", () => {
  async function startBlockedMerge(overrides) {
    const merge = await enqueueFile("a", overrides);
    fixture.runGit("switch", "-q", BRANCH);
    await merge.finishCheck(0);
    await merge.blocked;
    return merge;
  }

  test("a change set reports the worktree, and lands after the user switches branches", async () => {
    const merge = await startBlockedMerge();
    expect(await merge.blocked).toContain(`checked out in ${fixture.repo}`);
    expect([readBranchTip(), merge.intents]).toEqual([initialCommit, []]);
    fixture.runGit("switch", "-q", "main");
    expect((await merge.outcome).kind).toBe("landed");
  });

  test("a failure that arises during the wait prevents the landing", async () => {
    const findFailure = vi.fn();
    const merge = await startBlockedMerge({ findFailure });
    findFailure.mockReturnValue("steered");
    fixture.runGit("switch", "-q", "main");
    expect(await merge.outcome).toMatchObject({ kind: "failed", failure: "steered" });
    expect(readBranchTip()).toBe(initialCommit);
  });

  test("an abort ends the wait", async () => {
    const merge = await startBlockedMerge();
    merge.controller.abort(new Error("aborted by the test"));
    await expect(merge.outcome).rejects.toBe(merge.controller.signal.reason);
  });
});

test("in any order and at any check speed, each valid change set lands once, as a commit that passed", async () => {
  // A check fails if its commit has the file `bad`, or both `left` and `right`. The last two change sets conflict.
  const names = ["a", "b", "bad", "left", "right", "conflict1", "conflict2"];
  const changeSets = Object.fromEntries(
    names.map((name) => [name, createChangeSet({ [name.startsWith("conflict") ? "shared" : name]: name })]),
  );
  const orders = fc.shuffledSubarray(names, { minLength: names.length });
  // The duration of each change set's check, as a number of git commands.
  const durations = fc.array(fc.integer({ min: 1, max: 8 }), { minLength: names.length, maxLength: names.length });
  const property = fc.asyncProperty(orders, durations, async (order, commandCounts) => {
    resetQueue(initialCommit);
    const passedCommits = [];
    const mergeChangeSet = async (name, index) => {
      const checkCommit = async (commit) => {
        let paths = [];
        for (let count = 0; count < commandCounts[index]; count++)
          paths = await repository.git.runAndSplit(["ls-tree", "-z", "--name-only", commit]);
        if (paths.includes("bad") || (paths.includes("left") && paths.includes("right"))) return "failure";
        passedCommits.push(commit);
      };
      const overrides = { checkCommit, commitMessage: name, recordIntent: () => {} };
      return { name, ...(await startMerge(changeSets[name], overrides).outcome) };
    };

    const { landed, failed, conflict } = Object.groupBy(
      await Promise.all(order.map(mergeChangeSet)),
      ({ kind }) => kind,
    );

    const history = fixture.runGit("log", "--format=%s %H", `main..${BRANCH}`).split("\n");
    const joinNames = (outcomes) => String(outcomes.map(({ name }) => name).toSorted());
    expect(history.toSorted()).toEqual(landed.map(({ name, commit }) => `${name} ${commit}`).toSorted());
    expect(passedCommits).toEqual(expect.arrayContaining(landed.map(({ commit }) => commit)));
    expect(joinNames(landed)).toMatch(/^a,b,conflict[12],(left|right)$/);
    expect(joinNames(failed)).toMatch(/^bad,(left|right)$/);
    expect(joinNames(conflict)).toMatch(/^conflict[12]$/);
  });
  await fc.assert(property, { seed: 1, numRuns: 6, endOnFailure: true });
});
