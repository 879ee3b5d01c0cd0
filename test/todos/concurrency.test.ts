import { once } from "node:events";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { createStore } from "./support.ts";

test("eight concurrent writers cause no duplicate claim, lost update or cycle", async () => {
  const writerNames = [..."01234567"];
  const leafIds = Array.from({ length: 12 }, (_, index) => `a${index}`);
  const store = createStore({
    "e0.md": {},
    "f0.md": {},
    ...Object.fromEntries(leafIds.map((id) => [`${id}.md`, { parent: "e0" }])),
    ...Object.fromEntries(writerNames.map((name) => [`b${name}.md`, {}])),
  });
  const scriptPath = join(import.meta.dirname, "concurrent-writer.ts");
  const writers = writerNames.map((name) => execa(process.execPath, [scriptPath, store.dir, name, ...leafIds]));
  await Promise.all(writers.map(({ stdout }) => once(stdout, "data")));
  for (const { stdin } of writers) stdin.end("go");
  const results = (await Promise.all(writers)).map(({ stdout }) => JSON.parse(stdout.split("\n")[1]));

  const { graph, invalidFiles } = store.load();
  expect(invalidFiles).toEqual([]);
  expect(results.flatMap(({ claimedIds }) => claimedIds).sort()).toEqual(leafIds.toSorted());
  for (const { writerName, claimedIds } of results)
    for (const id of claimedIds) expect(graph.get(id).body).toBe(`by ${writerName}`);
  expect(new Set(graph.get("f0").body.split("\n\n")).size).toBe(writerNames.length * leafIds.length);
  expect(results.filter(({ isLinked }) => isLinked)).toHaveLength(7);
  graph.validateStructure(graph.all.map(({ id }) => id));
  expect(graph.get("e0").status).toBe("open");
  expect(graph.getSubtree("e0")).toHaveLength(1 + leafIds.length + 2 * writerNames.length);
});
