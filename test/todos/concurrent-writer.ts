// One of several processes that write to a store concurrently. Prints "ready", starts on any input, and prints which of
// its writes succeeded.
import { once } from "node:events";
import { UserError } from "../../orchestrator/system/errors.ts";
import { TodoStore } from "../../orchestrator/todos/store.ts";

const [directory, writerName, ...leafIds] = process.argv.slice(2);
const store = new TodoStore(directory);
const didSucceed = (operation) =>
  operation.then(
    () => true,
    (error) => (error instanceof UserError ? false : Promise.reject(error)),
  );

store.load();
console.log("ready");
await once(process.stdin, "data");

// Each of the eight processes adds one link of the same dependency cycle.
const isLinked = await didSucceed(store.update(`b${writerName}`, { dependsOn: [`b${(Number(writerName) + 1) % 8}`] }));
const claimedIds = [];
for (const id of leafIds) {
  await store.appendNote("f0", `${writerName}/${id}`);
  if (!(await didSucceed(store.claim(id, writerName)))) continue;
  claimedIds.push(id);
  await store.close(id, { note: `by ${writerName}` });
  await didSucceed(store.close("e0"));
}
await store.createAll([
  { key: "p", title: writerName, parent: "e0" },
  { title: writerName, parent: "p" },
]);
await didSucceed(store.close("e0"));
console.log(JSON.stringify({ writerName, isLinked, claimedIds }));
