import { expect, test } from "vitest";
import { findTaskFiles } from "../../../orchestrator/child/prompts/task-files.ts";
import { Git } from "../../../orchestrator/git/git.ts";
import { createFixture } from "../../support/fixtures.ts";

const FILES = {
  "src/words.js": "export function words() {}\n",
  "src/count.js": "export function count() {}\n",
  "test/count.test.js": "function count() {}\n",
  "checks/test_a.py": "",
};

test.each([
  [
    "In src/new.js, add slug. Use words from src/words.js.",
    undefined,
    { targets: [{ path: "src/new.js", isNew: true }], referencePaths: ["src/words.js"] },
  ],
  ["Fix count.js for Node.js, e.g. with Math.max", undefined, { targets: [{ path: "src/count.js", isNew: false }] }],
  ["count() is off by one", undefined, { targets: [{ path: "src/count.js" }] }],
  ["Remove the default from src/words.js", undefined, { targets: [{ path: "src/words.js" }], referencePaths: [] }],
  [
    "Make test/count.test.js pass in src/count.js",
    "node --test test/count.test.js",
    { targets: [{ path: "src/count.js" }], protectedPaths: ["test/count.test.js"] },
  ],
  ["Remove dead code from src/words.js and add a note to a.md", undefined, { referencePaths: [] }],
  ["Fix the login", "node src/words.js --env-file=.env.test", { targets: [], protectedPaths: ["src/words.js"] }],
  ["Fix src/count.js and add a case to test/count.test.js", "node test/count.test.js", { protectedPaths: [] }],
  [
    "Create src/a.js. Split with words(), a named export of `./words.js`.",
    undefined,
    { targets: [{ path: "src/a.js", imports: [{ statement: 'import { words } from "./words.js";' }] }] },
  ],
  [
    "Add total\nAdd total(text) to src/count.js. Update src/words.js too.",
    undefined,
    { targets: [{ newFunction: "total" }, { path: "src/words.js" }] },
  ],
  ["Write a.py", "python3 -m checks.test_a", { protectedPaths: ["checks/test_a.py"] }],
  ["Write /etc/a.py and ../b.py", undefined, { targets: [] }],
])("%s", async (text, check, expected) => {
  const fixture = createFixture(FILES);
  const git = new Git({ cwd: fixture.repo, env: fixture.env });
  expect(await findTaskFiles(fixture.repo, git, { text, check })).toMatchObject(expected);
});
