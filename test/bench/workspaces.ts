// Measures the time to acquire a pooled workspace of a large generated repository, relative to `git worktree add`.
import { join } from "node:path";
import { Repository } from "../../orchestrator/git/repository.ts";
import { Launcher } from "../../orchestrator/process/launcher.ts";
import { getDefaultLimits } from "../../orchestrator/process/limits.ts";
import { WorkspacePool } from "../../orchestrator/workspace/pool.ts";
import { TestFixture } from "../support/test-fixture.ts";
import { computeMedian } from "./measure.ts";
import { atMost, formatSeconds, percent } from "./table.ts";

const FILE_COUNT = 50_000;
const FILES_PER_DIRECTORY = 20;
const ROUND_COUNT = 3;
const OUTCOMES = ["landed", "failed"];

const getFilePath = (index) =>
  `src/${Math.floor(index / 1000)}/${Math.floor(index / FILES_PER_DIRECTORY)}/${index}.txt`;

export async function benchmarkWorkspaces() {
  const fixture = new TestFixture({ ".gitignore": "*.log\n" });
  try {
    await using launcher = await Launcher.open({
      kind: "process",
      limits: getDefaultLimits(),
      processTagFile: undefined,
    });
    await commitGeneratedFiles(fixture);
    const pool = new WorkspacePool({
      repository: await Repository.open(fixture.repo, fixture.env),
      launcher,
      settings: { writable: [], stallMs: 60_000, deadlines: { checkMs: 60_000 } },
      env: fixture.env,
      isSandboxed: false,
      directory: join(fixture.root, "workspaces"),
      owner: "bench",
      tempDirectory: launcher.tempDirectory,
      readOnly: [],
      onSlowSetup() {},
    });
    const durationsMs = await measureAcquisitions(fixture, pool);
    const freshMs = computeMedian(durationsMs.fresh);
    const targets = OUTCOMES.map((outcome) => {
      const pooledMs = computeMedian(durationsMs[outcome]);
      const label =
        `Pooled workspace of ${FILE_COUNT.toLocaleString("en")} files after a ${outcome} todo ` +
        `(${Math.round(pooledMs)} ms) against a fresh worktree (${formatSeconds(freshMs)})`;
      return atMost(label, pooledMs / freshMs, 0.2, percent);
    });
    return { targets };
  } finally {
    await fixture.dispose();
  }
}

/** Returns the durations of `git worktree add` as `fresh`, and of `pool.acquire` after each of `OUTCOMES`. */
async function measureAcquisitions(fixture, pool) {
  const { signal } = new AbortController();
  const durationsMs = { fresh: [], landed: [], failed: [] };
  const measureAction = async (kind, action) => {
    const startMs = performance.now();
    const result = await action();
    durationsMs[kind].push(performance.now() - startMs);
    return result;
  };
  let tip = fixture.runGit("rev-parse", "HEAD");
  let workspace = await pool.acquire(tip, signal);
  for (let round = 0; round < ROUND_COUNT; round++) {
    const freshPath = join(fixture.root, `fresh-${round}`);
    await measureAction("fresh", () => fixture.runGit("worktree", "add", "-q", "--detach", freshPath, tip));
    for (const outcome of OUTCOMES) {
      workspace.recordChildStart();
      for (const path of [getFilePath(round * 997), `new-${round}-${outcome}.txt`, "build.log"]) {
        fixture.writeFile(join(workspace.path, path), `${outcome}\n`);
      }
      const ref = `refs/pi-swarm/bench/${round}-${outcome}`;
      const { commit } = await workspace.worktree.saveSnapshot({ base: tip, ref, message: "Work", excludedPaths: [] });
      if (outcome === "landed") await workspace.reset(commit, signal);
      fixture.writeFile(join(workspace.path, "untracked.txt"), "");
      // Simulates a todo that lands concurrently from another workspace.
      const parent = outcome === "landed" ? commit : tip;
      tip = await importCommit(fixture, "concurrent", parent, [[getFilePath(FILE_COUNT - 1 - round), `${parent}\n`]]);
      pool.release(workspace);
      workspace = await measureAction(outcome, () => pool.acquire(tip, signal));
      assertCleanCheckout(fixture, workspace.path, tip);
    }
  }
  return durationsMs;
}

function assertCleanCheckout(fixture, path, expectedCommit) {
  const status = fixture.runGit("-C", path, "status", "--short", "--ignored");
  const commit = fixture.runGit("-C", path, "rev-parse", "HEAD");
  if (status === "" && commit === expectedCommit) return;
  throw new Error(`Expected a clean checkout of ${expectedCommit} in ${path}, got ${commit} with status:\n${status}`);
}

/** Commits distinct files of about 2 KB each, without checking them out in the fixture's repository. */
async function commitGeneratedFiles(fixture) {
  const generateContent = (index) =>
    Array.from({ length: 60 }, (_, line) => `const value${line} = compute(${index * (line + 1)});\n`).join("");
  const files = Array.from({ length: FILE_COUNT }, (_, index) => [getFilePath(index), generateContent(index)]);
  await importCommit(fixture, "main", fixture.runGit("rev-parse", "HEAD"), files);
}

async function importCommit(fixture, branch, parent, files) {
  const header = `commit refs/heads/${branch}\ncommitter Test <test@example.com> 0 +0000\ndata 0\nfrom ${parent}\n`;
  const input = header + files.map(([path, text]) => `M 100644 inline ${path}\ndata ${text.length}\n${text}`).join("");
  await fixture.spawn("git", ["fast-import", "--quiet", "--force"], { input, reject: true });
  return fixture.runGit("rev-parse", branch);
}
