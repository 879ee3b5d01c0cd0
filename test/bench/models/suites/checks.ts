// Generates test files from assertions. An assertion is a pair of source expressions: `[actual, expected]`.

export const PACKAGE_JSON = `${JSON.stringify({ type: "module", scripts: { test: "node --test" } }, null, 2)}\n`;

/** Returns the test file's path and content, and the command that runs it. `path` is the file under test. */
export function createTest({ name, path, imports }, assertions) {
  if (path.endsWith(".py")) {
    const statements = assertions.map(([actual, expected]) => `        self.assertEqual(${actual}, ${expected})\n`);
    const testCase = `class Test(unittest.TestCase):\n    def test_${name}(self):\n${statements.join("")}`;
    return {
      files: { [`checks/test_${name}.py`]: `import unittest\n\n${imports}\n\n\n${testCase}` },
      command: `python3 -B -m unittest checks.test_${name}`,
    };
  }
  const statements = assertions.map(([actual, expected]) => `  assert.deepEqual(${actual}, ${expected});\n`);
  const header = `import assert from "node:assert/strict";\nimport test from "node:test";\n${imports}\n`;
  const testPath = `test/${name}.test.mjs`;
  return {
    files: { [testPath]: `${header}\ntest("${name}", () => {\n${statements.join("")}});\n` },
    command: `node --test ${testPath}`,
  };
}

/** Completes a todo from `spec`. The repository gets `spec.visible`, and scoring uses `spec.hidden` as well. */
export function createTodo(spec, sourceFiles = {}) {
  const visibleTest = createTest(spec, spec.visible);
  const scoringTest = createTest(spec, [...spec.visible, ...spec.hidden]);
  return {
    dependencies: [],
    ...spec,
    check: visibleTest.command,
    files: { ...sourceFiles, ...visibleTest.files },
    scoringFiles: scoringTest.files,
  };
}
