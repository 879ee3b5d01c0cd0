import { expect, test } from "vitest";
import { extractExcerpt } from "../../orchestrator/syntax/excerpt.ts";

const SOURCE = `import os
import re

WORD = re.compile("w")

def split(text):
    return WORD.findall(text)

def unrelated():
    return os.getcwd()

class Counter:
    def count(self, text):
        return len(split(text))

    def reset(self):
        pass
`;

test("an excerpt contains only the requested definitions and their transitive dependencies", async () => {
  expect(await extractExcerpt("python", SOURCE, new Set(["count", "os"]), 1000)).toBe(
    'import re\n\nWORD = re.compile("w")\n\ndef split(text):\n    return WORD.findall(text)\n\nclass Counter:\n    def count(self, text):\n        return len(split(text))',
  );
});

test("the size limit drops the most distant definitions first", async () => {
  expect(await extractExcerpt("python", SOURCE, new Set(["split"]), 50)).toBe(
    "def split(text):\n    return WORD.findall(text)",
  );
});

test("there is no excerpt when the file defines none of the names", async () => {
  expect(await extractExcerpt("python", SOURCE, new Set(["missing"]), 1000)).toBeUndefined();
});
