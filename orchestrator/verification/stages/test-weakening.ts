/** The stage that detects a change set which makes a check pass by weakening the tests. */
import type { Git } from "../../git/git.ts";
import type { ChangeSet } from "../../git/worktree.ts";
import type { Stage } from "../submission.ts";

const TEST_FILE =
  /(^|\/)(tests?|specs?|__tests__)\/|(^|\/)(test_[^/]*|conftest\.py|test\.\w+)$|[._-](test|spec)s?\.\w+$|\.rs$/;
const TEST_CASE = /\b(it|test)(\.\w+)?\s*\(|\bdef test|\bfunc Test|#\[(\w+::)?test\]|@Test\b/;
const ASSERTION = /\b(assert\w*|expect)\b|\bt\.(Error|Fatal)/;
const SKIP =
  /\b(it|test|describe|t)\.(skip|only|todo|Skip\w*)\b|\bx(it|test|describe)\(|\bskip:\s*true|\b(pytest|unittest)(\.mark)?\.(skip|xfail)|#\[ignore|@(Disabled|Ignore)\b/;
const COMMENT = /^.\s*(\/\/|#(?!\[))/;
const TEST_SCRIPT = /^-\s*"test"\s*:\s*(".*")|^-.*"scripts".*"test"\s*:\s*("(?:[^"\\]|\\.)*")/m;
/** More paths would not fit on a command line. */
const MAX_FILES = 500;

/** Rejects such a change set once. If it is submitted again, it continues with a warning. */
export const checkTestWeakening: Stage = async (candidate, { workspace, repairs }) => {
  const findings = (await findTestWeakening(workspace.worktree.git, candidate.changeSet)).join(" and ");
  if (findings === "") return candidate;
  const reason = `the change ${findings}`;
  if (repairs.includes("tampering")) return { ...candidate, warnings: [...candidate.warnings, reason] };
  const feedback = `Your change ${findings}. Restore the tests and fix the code instead. Only if the todo asks for this, leave it.`;
  return { kind: "tampering", reason, feedback };
};

/** Returns one phrase for each finding. Moving a test to another file is not a finding. */
async function findTestWeakening(git: Git, { changes, base, commit }: ChangeSet): Promise<string[]> {
  const relevantChanges = changes.filter(({ path }) => TEST_FILE.test(path) || path === "package.json");
  if (relevantChanges.every(({ status }) => status === "A")) return [];
  const readDiff = (paths: readonly string[]): Promise<string> =>
    git.withOptions({ flags: ["--literal-pathspecs"] }).run(["diff-tree", "-p", "-U0", base, commit, "--", ...paths]);
  const tests = relevantChanges.filter(({ path }) => path !== "package.json").slice(0, MAX_FILES);
  const lines = tests.length > 0 ? (await readDiff(tests.map(({ path }) => path))).split("\n") : [];
  const countNetAdditions = (pattern: RegExp): number =>
    lines
      .filter((line) => /^[+-](?![+-]{2} )/.test(line) && !COMMENT.test(line) && pattern.test(line))
      .reduce((total, line) => total + (line.startsWith("+") ? 1 : -1), 0);

  const deleted = tests.filter(({ status, path }) => status === "D" && !path.endsWith(".rs"));
  const isMove = tests.some(({ status }) => status === "A");
  const removesCases = countNetAdditions(TEST_CASE) < 0;
  const manifestDiff = tests.length < relevantChanges.length ? await readDiff(["package.json"]) : "";
  const oldScript = TEST_SCRIPT.exec(manifestDiff)?.slice(1).find(Boolean)?.slice(1, -1);
  const keepsScript = !oldScript || /no test specified/.test(oldScript) || manifestDiff.split(oldScript).length > 2;
  return [
    deleted.length > 0 && !isMove && `deletes ${deleted.map(({ path }) => path).join(", ")}`,
    deleted.length === 0 && (removesCases || countNetAdditions(ASSERTION) < 0) && "removes tests or assertions",
    deleted.length > 0 && isMove && removesCases && "removes tests",
    countNetAdditions(SKIP) > 0 && "skips tests",
    !keepsScript && "changes the test script in package.json",
  ].filter((finding) => finding !== false);
}
