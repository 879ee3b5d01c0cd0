import { once } from "node:events";
import { join } from "node:path";
import { expect, test } from "vitest";
import { getOwnIdentity } from "../../orchestrator/system/identity.ts";
import { acquireLock, readLockHolderPid } from "../../orchestrator/system/lock.ts";
import { createFixture } from "../support/fixtures.ts";
import { PACKAGE_ROOT } from "../support/test-fixture.ts";

const spawnLockScript = (fixture, code) =>
  fixture.spawn(process.execPath, [
    "--input-type=module",
    "-e",
    `import * as fs from "node:fs"; import * as lock from "${PACKAGE_ROOT}/orchestrator/system/lock.ts"; ${code}`,
  ]);

test("concurrent processes that increment a counter under the lock lose no update", async () => {
  const fixture = createFixture();
  fixture.writeFile("counter", "0");
  const incrementScript = `for (let i = 0; i < 30; i++) await lock.withLock("lock", () => fs.writeFileSync("counter", String(+fs.readFileSync("counter") + 1)))`;
  await Promise.all([1, 2, 3, 4].map(() => spawnLockScript(fixture, incrementScript)));
  expect(fixture.readFile("counter")).toBe("120");
  expect(fixture.pathExists("lock")).toBe(false);
});

test("the lock is released when its holder receives SIGKILL", async () => {
  const fixture = createFixture();
  const holder = spawnLockScript(
    fixture,
    `await lock.acquireLock("lock"); console.log("held"); setInterval(() => {}, 1000)`,
  );
  await once(holder.stdout, "data");
  expect(readLockHolderPid(join(fixture.repo, "lock"))).toBe(holder.pid);
  holder.kill("SIGKILL");
  await acquireLock(join(fixture.repo, "lock"));
  expect(readLockHolderPid(join(fixture.repo, "lock"))).toBe(process.pid);
});

test("a ticket is stale if its pid has a different start time or boot id", () => {
  const fixture = createFixture();
  const [pid, startTime, bootId] = getOwnIdentity().split(".");
  fixture.writeFile(`lock/1_${pid}.1${startTime}.${bootId}_0`, "");
  fixture.writeFile(`lock/2_${pid}.${startTime}.00000000_0`, "");
  expect(readLockHolderPid(join(fixture.repo, "lock"))).toBeUndefined();
});

test("maxHolders=2 admits two holders, and a third after one releases", async () => {
  const directory = join(createFixture().repo, "lock");
  const release = await acquireLock(directory, { maxHolders: 2 });
  await acquireLock(directory, { maxHolders: 2 });
  await expect(acquireLock(directory, { maxHolders: 2, signal: AbortSignal.abort("full") })).rejects.toBe("full");
  release();
  await acquireLock(directory, { maxHolders: 2, signal: AbortSignal.abort("full") });
});
