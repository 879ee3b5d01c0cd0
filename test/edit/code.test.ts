import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { applyCodeEdit } from "../../orchestrator/edit/code.ts";

async function applyCode(path, source, code, isDraft = false) {
  const directory = mkdtempSync(join(tmpdir(), "pisw-code-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  writeFileSync(join(directory, path), source);
  await applyCodeEdit(directory, { path, code, isDraft });
  return readFileSync(join(directory, path), "utf8");
}

test.each([
  {
    name: "a Python stub keeps its docstring and gains the import",
    path: "a.py",
    source: '"""Module."""\n\n\ndef area(r):\n    """Area."""\n',
    code: "import math\n\ndef area(r):\n    # Squared.\n    return math.pi * r * r\n",
    expected:
      '"""Module."""\nimport math\n\n\ndef area(r):\n    """Area."""\n    # Squared.\n    return math.pi * r * r\n',
  },
  {
    name: "usage examples after a function are dropped",
    path: "a.py",
    source: "def f():\n    pass\n",
    code: "def f():\n    return 1\n\nresult = f()\nprint(result)\n",
    expected: "def f():\n    return 1\n",
  },
  {
    name: "a method sent without its class is indented and keeps its decorator",
    path: "a.py",
    source: "class A:\n    @property\n    def x(self):\n        return 0\n\n    def y(self):\n        return 2\n",
    code: "def x(self):\n    return 1\n",
    expected: "class A:\n    @property\n    def x(self):\n        return 1\n\n    def y(self):\n        return 2\n",
  },
  {
    name: "a class with one method preserves the other methods",
    path: "a.js",
    source: "class A {\n  x() {\n    return 0;\n  }\n\n  y() {}\n}\n",
    code: "class A {\n  x() {\n    return 1;\n  }\n}\n",
    expected: "class A {\n  x() {\n    return 1;\n  }\n\n  y() {}\n}\n",
  },
  {
    name: "a JavaScript method sent without its class is merged into the class",
    path: "a.js",
    source: "class A {\n  async x(a) {\n    return 0;\n  }\n}\n",
    code: "async x(a) {\n  return a;\n}\n",
    expected: "class A {\n  async x(a) {\n    return a;\n  }\n}\n",
  },
  {
    name: "a function keeps its export and comment, and a new helper goes above it",
    path: "a.js",
    source: "/** Doc. */\nexport function f() {}\n\nexport const g = 1;\n",
    code: "const h = () => 2;\nfunction f() {\n  return h();\n}\n",
    expected: "const h = () => 2;\n\n/** Doc. */\nexport function f() {\n  return h();\n}\n\nexport const g = 1;\n",
  },
  {
    name: "an import binds no name twice",
    path: "a.js",
    source: 'import { a, b } from "./x.js";\n\nexport function f() {}\n',
    code: 'import { a, c } from "./x.js";\nexport function g() {}\n',
    expected:
      'import { a, b } from "./x.js";\nimport { c } from "./x.js";\n\nexport function f() {}\n\nexport function g() {}\n',
  },
  {
    name: "an import that adds a name replaces the shorter one",
    path: "a.py",
    source: "import os\n\ndef f():\n    pass\n",
    code: "import os, re\n\ndef f():\n    return re\n",
    expected: "import os, re\n\ndef f():\n    return re\n",
  },
  {
    name: "a new function does not drop the existing CommonJS exports",
    path: "a.js",
    source: "function f() {}\n\nmodule.exports = { f };\n",
    code: "function g() {}\n\nmodule.exports = { g };\n",
    expected: "function f() {}\n\nfunction g() {}\n\nmodule.exports = { f, g };\n",
  },
  {
    name: "a name that is exported by a list is not exported twice",
    path: "a.js",
    source: "export function f() {}\n",
    code: "function f() {\n  return 1;\n}\n\nexport { f };\n",
    expected: "export function f() {\n  return 1;\n}\n",
  },
  {
    name: "Go methods of one name are distinguished by their receiver",
    path: "a.go",
    source: "package a\n\nfunc (a A) F() int { return 0 }\n\nfunc (b B) F() int { return 0 }\n",
    code: "package a\n\nfunc (b B) F() int { return 1 }\n",
    expected: "package a\n\nfunc (a A) F() int { return 0 }\n\nfunc (b B) F() int { return 1 }\n",
  },
  {
    name: "a Rust method is merged into its impl block",
    path: "a.rs",
    source: "struct A;\n\nimpl A {\n    fn f() -> u8 {\n        0\n    }\n}\n",
    code: "fn f() -> u8 {\n    1\n}\n",
    expected: "struct A;\n\nimpl A {\n    fn f() -> u8 {\n        1\n    }\n}\n",
  },
  {
    name: "a BOM, CRLF line endings and non-ASCII text are kept",
    path: "a.py",
    source: '\ufeffNAME = "é😀"\r\n\r\ndef f():\r\n    pass\r\n',
    code: "def f():\n    return 1\n",
    expected: '\ufeffNAME = "é😀"\r\n\r\ndef f():\r\n    return 1\r\n',
  },
  { name: "a short text file is replaced", path: "a.md", source: "# A", code: "# B\n", expected: "# B" },
])("$name", async ({ path, source, code, expected }) => {
  expect(await applyCode(path, source, code)).toBe(expected);
});

test.each([
  [
    "a.py",
    "class A:\n    X = 1\n    def f(self): return 1\n",
    "class A(B):\n    X = 2\n",
    ["class A(B):", "X = 2", "def f"],
  ],
  ["a.py", "class A:\n    x: int\n", "class A:\n    def f(self): return 1\n", ["x: int", "def f"]],
  ["a.ts", "interface O {\n  a: 1;\n}\n", "interface O {\n  c: 3;\n}\n", ["a: 1", "c: 3"]],
  ["a.go", "package a\n\nfunc (a A) S() { x() }\n", "func (b B) S() { y() }\n", ["(a A) S", "(b B) S"]],
  ["a.js", "class A {\n  get x() { return 1; }\n}\n", "class A {\n  set x(v) { y(); }\n}\n", ["get x", "set x"]],
  ["A.java", "class A {\n  void f(int a) { x(); }\n}\n", "class A {\n  void f() { y(); }\n}\n", ["f(int a)", "f()"]],
  ["a.py", "class A:\n    def parse(self): return 1\n", "def parse(text): return 2\n", ["parse(self)", "parse(text)"]],
  [
    "a.py",
    "def f():\n    return 1\n",
    "def f():\n    # Unchanged.\n    ...\n\ndef g():\n    return 2\n",
    ["return 1", "return 2"],
  ],
  [
    "a.js",
    "function f() {}\n",
    'function g() { return cache; }\nconst cache = 1;\napp.get("/g", g);\n',
    ["const cache", "app.get"],
  ],
])("a merge into %s loses neither old nor new code: %#", async (path, source, code, expectedParts) => {
  const merged = await applyCode(path, source, code);
  expect(expectedParts.filter((part) => !merged.includes(part))).toEqual([]);
});

test("a complete rewrite replaces a draft instead of being merged into it", async () => {
  const draft = 'const x = require("x");\nfunction f() {}\nmodule.exports = { f };\n';
  expect(await applyCode("a.js", draft, "export function f() {}\n", true)).toBe("export function f() {}\n");
});

test.each([
  ["a.py", "def f():\n    pass\n", "def f(:\n    return 1\n", "syntax error at line 1"],
  [
    "a.py",
    "class A:\n    def f(self): pass\nclass B:\n    def f(self): pass\n",
    "def f(self): return 1\n",
    "defines f 2 times",
  ],
  ["a.py", "def f():\n    pass\n", "return 1\n", "whole function"],
  ["a.md", "one\ntwo\nthree\nfour\nfive\nsix\n", "seven\n", "leaves out part of a.md"],
  ["a.yaml", "a: 1\nb: 2\nc: 3\nd: 4\ne: 5\nf: 6\n", "a: 0\nb: 2\nc: 3\nd: 4\ne: 5\n", "leaves out part"],
  ["a.py", "import os\nA = 1\nB = 2\n", "print(A)\n", "leaves out part"],
  ["a.py", "def f():\n    a()\n    b()\n", "def f():\n    # ... existing code\n    c()\n", "leaves out code"],
  ["a.js", "const a = 1, b = 2;\n", "const a = 5;\n", "would remove b"],
  ["a.go", "package a\nconst (\n\tA = 1\n\tB = 2\n)\n", "const A = 5\n", "would remove B"],
  ["a.js", "module.exports = { f, v: 1 };\n", "function g() {}\nmodule.exports = { g };\n", "would remove f, v"],
])("a block that would corrupt %s is rejected: %#", async (path, source, code, message) => {
  await expect(applyCode(path, source, code)).rejects.toThrow(message);
});

test("replacing any subset of functions preserves the others byte for byte", async () => {
  const renderFunctions = (values) => values.map((value, index) => `def f${index}():\n    return ${value}\n`);
  const editsArbitrary = fc.array(fc.record({ before: fc.nat(), after: fc.option(fc.nat()) }), {
    minLength: 1,
    maxLength: 6,
  });
  await fc.assert(
    fc.asyncProperty(editsArbitrary, async (functions) => {
      fc.pre(functions.some(({ after }) => after !== null));
      const expected = renderFunctions(functions.map(({ before, after }) => after ?? before));
      const code = expected.filter((_, index) => functions[index].after !== null).toReversed();
      const source = renderFunctions(functions.map(({ before }) => before)).join("\n\n");
      expect(await applyCode("a.py", source, code.join("\n"))).toBe(expected.join("\n\n"));
    }),
    { seed: 14, numRuns: 40 },
  );
});
