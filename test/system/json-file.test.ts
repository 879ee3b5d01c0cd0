import { lstatSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { readJsonFile, updateJsonFile } from "../../orchestrator/system/json-file.ts";
import { createFixture } from "../support/fixtures.ts";

const AnyObject = z.looseObject({});
const formatIndented = (value) => JSON.stringify(value, null, 2);
const FORMATTERS = [
  JSON.stringify,
  formatIndented,
  (value) => formatIndented(value).replaceAll("\n", " // A comment\n"),
  (value) => formatIndented(value).replace(/\n *[}\]]/g, ",$&"),
  (value) =>
    formatIndented(value)
      .replace(/\n *[}\]]/g, ",$&")
      .replaceAll("\n", " // A comment\r\n"),
];

test("an update preserves comments, line endings, the file mode and a symbolic link", async () => {
  const fixture = createFixture();
  const targetFile = fixture.writeFile(
    "target.json",
    '{\r\n\t// Header\r\n\t"a": 1,\r\n\t"list": [\r\n\t\t1 // First\r\n\t]\r\n}\r\n',
    {
      mode: 0o600,
    },
  );
  const link = join(fixture.repo, "link.json");
  symlinkSync(targetFile, link);
  await updateJsonFile(link, AnyObject, (content) => {
    content.a = 2;
    content.list = [1, 2];
  });
  expect(fixture.readFile(targetFile)).toMatch(/^\{\r\n\t\/\/ Header\r\n\t"a": 2,\r\n.*\/\/ First\r\n/s);
  expect(lstatSync(link).isSymbolicLink()).toBe(true);
  expect(statSync(targetFile).mode & 0o777).toBe(0o600);
});

test("after any update, the file contains the new content in its key order", async () => {
  const fixture = createFixture();
  const key = fc.constantFrom("a", "b", "c", 'q"\\', "é");
  const object = fc.object({ key, maxDepth: 2, maxKeys: 3, values: [fc.integer(), fc.string(), fc.constant(null)] });
  const property = fc.asyncProperty(
    object,
    object,
    fc.constantFrom(...FORMATTERS),
    async (before, after, formatJson) => {
      const file = fixture.writeFile("any.json", formatJson(before));
      await updateJsonFile(file, AnyObject, (content) => {
        for (const name of Object.keys(content)) delete content[name];
        for (const [name, value] of Object.entries(after)) content[name] = value;
      });
      expect(JSON.stringify(readJsonFile(file, AnyObject))).toBe(JSON.stringify(after));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
