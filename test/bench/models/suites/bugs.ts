// Bugs to fix: single files of published packages, each with one injected bug.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createTodo } from "./checks.ts";
import { installNpmPackage, installPypiPackage } from "./packages.ts";

const INSTALLERS = { npm: installNpmPackage, pypi: installPypiPackage };

export async function loadBugsSuite(split) {
  const { BUGS } = await import(`./${split}/bugs.ts`);
  const todos = [];
  for (const bug of BUGS) {
    const { registry, name, version, file } = bug.origin;
    const solution = readFileSync(join(await INSTALLERS[registry](name, version), file), "utf8");
    const segments = solution.split(bug.search);
    if (segments.length !== 2) {
      throw new Error(`Expected 1 match of ${bug.search} in ${name}/${file}, found ${segments.length - 1}.`);
    }
    todos.push(createTodo({ ...bug, kind: "fix", solution }, { [bug.path]: segments.join(bug.replacement) }));
  }
  // Rewriting a whole file of this size would exceed both the reply token limit and the timeout.
  return { title: "Fix the reported bugs", todoTimeoutMs: 10 * 60_000, aiderEditFormat: "diff", todos };
}
