// Records 0549c59.json: `node record.ts <path of bin/pi-swarm.js in a built checkout of 0549c59>`.
import { writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import {
  callBash,
  callReport,
  callWrite,
  createReply,
  getTodoId,
  getTodoTitle,
  hangUntilAborted,
  listFixtureProcesses,
  replyWithCompletedTodo,
  startRun,
  writeEpic,
} from "../../support/epic.ts";
import { TestFixture } from "../../support/test-fixture.ts";
import { ARCHIVE_PATH, JSON_COMMANDS, parseOutput, readFiles, serializeArchive } from "./archive.ts";

const fixture = new TestFixture();
fixture.runCli = (args, options) => fixture.spawn(process.execPath, [process.argv[2], ...args], options);

// At the kill, `done` has landed, `edit` has an uncommitted file, `fail` has been rejected once, `slow` is being
// checked, and `last` has not started.
writeEpic(fixture, {
  done: { verify: "test -f done.txt" },
  edit: { dependsOn: ["done"], verify: "test -f draft.txt && test -f edit.txt" },
  fail: { dependsOn: ["done"], verify: "test -f fail.txt" },
  slow: { dependsOn: ["done"], verify: "test -f slow.txt && (test -e ~/resumed || sleep 1000)" },
  last: { dependsOn: ["edit"], verify: "test -f last.txt" },
});
fixture.writeFile(".pi/swarm.json", { jobs: 3, servers: { scripted: { slots: 3 } } });
const secondRequests = { edit: Promise.withResolvers(), fail: Promise.withResolvers() };
await fixture.startServer(async (request) => {
  const title = getTodoTitle(request);
  if (request.turn > 0) {
    secondRequests[title].resolve();
    return hangUntilAborted(request);
  }
  if (title === "edit") return createReply(callBash("echo once >> draft.txt"));
  if (title === "fail") return createReply(callWrite("wrong.txt", "wrong\n"), callReport());
  if (title === "slow") await Promise.all([secondRequests.edit.promise, secondRequests.fail.promise]);
  return replyWithCompletedTodo(request);
});

const run = startRun(fixture);
await run.waitForEvent({ type: "reported", todo: getTodoId("slow") });
while (!listFixtureProcesses(fixture).some(({ command }) => command === "sleep 1000")) await sleep(50);
run.subprocess.kill("SIGKILL");
while (listFixtureProcesses(fixture).length > 0) await sleep(50);

const files = readFiles(fixture);
const outputs = {};
for (const [name, args] of Object.entries(JSON_COMMANDS))
  outputs[name] = parseOutput(name, (await fixture.runCli(args)).stdout);
// Session files mention the path at which Pi was installed.
const packageRoot = resolve(process.argv[2], "../..");
writeFileSync(ARCHIVE_PATH, serializeArchive(fixture, { outputs, files }).replaceAll(packageRoot, "/opt/pi-swarm"));
await fixture.dispose();
