import { cpSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { EPIC_ID, getTodoTitle, readTodo, replyWithCompletedTodo, writeEpic } from "../../support/epic.ts";
import { createFixture } from "../../support/fixtures.ts";
import { PACKAGE_ROOT } from "../../support/test-fixture.ts";

test("a child whose extension was removed by a reinstall during the run sends no request", async () => {
  const fixture = createFixture();
  const packageCopy = join(fixture.root, "package");
  for (const path of ["bin", "dist", "package.json"])
    cpSync(join(PACKAGE_ROOT, path), join(packageCopy, path), { recursive: true });
  symlinkSync(join(PACKAGE_ROOT, "node_modules"), join(packageCopy, "node_modules"));
  writeEpic(fixture, { a: {}, b: { dependsOn: ["a"] } });
  const { requests } = await fixture.startServer((request) => {
    rmSync(join(packageCopy, "dist/child.js"), { force: true });
    return replyWithCompletedTodo(request);
  });
  await fixture.spawn(process.execPath, [join(packageCopy, "bin/pi-swarm.js"), "run", EPIC_ID, "--attempts", "1"]);
  expect(requests.map(getTodoTitle)).toEqual(["a"]);
  expect([readTodo(fixture, "a").status, readTodo(fixture, "b").status]).toEqual(["closed", "open"]);
});
