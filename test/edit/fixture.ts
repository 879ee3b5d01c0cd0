// A temporary directory in which tests run the edit tool.
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, relative } from "node:path";
import { editTool } from "../../orchestrator/edit/tool.ts";

export const createPatchInput = (...lines) => ({ patch: ["*** Begin Patch", ...lines, "*** End Patch"].join("\n") });

export function createEditFixture(files) {
  const cwd = mkdtempSync(join(tmpdir(), "pisw-edit-"));
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(cwd, path)), { recursive: true });
    writeFileSync(join(cwd, path), content);
  }
  return {
    cwd,
    runEdit: async (input) => editTool.execute("id", editTool.prepareArguments(input), undefined, undefined, { cwd }),
    /** Returns the content of every file, keyed by relative path. */
    readFiles() {
      const entries = readdirSync(cwd, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
      const paths = entries.map(({ parentPath, name }) => join(parentPath, name));
      return Object.fromEntries(paths.map((path) => [relative(cwd, path), readFileSync(path, "utf8")]));
    },
    [Symbol.dispose]: () => rmSync(cwd, { recursive: true }),
  };
}
