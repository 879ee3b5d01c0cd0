/** The demo's project and epic: a small text library. Each todo comes with the files that the scripted model writes. */

export interface DemoTodo {
  readonly key: string;
  readonly title: string;
  readonly body: string;
  readonly dependsOn: readonly string[];
  readonly verify: string;
  /** The files that the scripted model writes: initially, and then after each rejection. */
  readonly submissions: readonly Readonly<Record<string, string>>[];
}

export const EPIC_TITLE = "Build a library that measures text";

const README_HEADER = "# textstats\n\nMeasures text.\n\n## Features\n\n";

export const PROJECT_FILES: Readonly<Record<string, string>> = {
  "package.json": `${JSON.stringify({ name: "textstats", type: "module", scripts: { test: "node --test" } }, null, 2)}\n`,
  "README.md": `${README_HEADER}- (none yet)\n`,
  "AGENTS.md": "Write plain JavaScript modules with named exports. Add no dependencies.\n",
  "test/modules.test.js": `import { existsSync, readdirSync } from "node:fs";
import { test } from "node:test";

test("every module loads", async () => {
  for (const name of existsSync("src") ? readdirSync("src") : []) await import(\`../src/\${name}\`);
});
`,
};

/** Creates a todo that requests one function, and verifies one call of it. */
function createFunctionTodo(
  name: string,
  description: string,
  call: string,
  expectedResult: string,
  dependsOn: string[],
  ...sources: string[]
): DemoTodo {
  const path = `src/${name}.js`;
  const dependencyHints = dependsOn.map((key) => ` Use ${key} from src/${key}.js.`).join("");
  return {
    key: name,
    title: `Add ${name}(), which ${description}`,
    body: `In ${path}, export a function ${name}. \`${call}\` returns \`${expectedResult}\`.${dependencyHints}`,
    dependsOn,
    verify: `node -e 'import("./${path}").then(({ ${name} }) => assert.deepEqual(${call}, ${expectedResult}))'`,
    submissions: sources.map((source) => {
      const imports = dependsOn.map((key) => `import { ${key} } from "./${key}.js";\n`).join("");
      return { [path]: `${imports}${imports && "\n"}export const ${name} = ${source};\n` };
    }),
  };
}

/** Creates a README todo. Both replace the same line, so the second to land has a merge conflict. */
function createReadmeTodo(key: string, feature: string): DemoTodo {
  return {
    key,
    title: `List ${feature} in the README`,
    body: `In README.md, add the line "- ${feature}" under Features, and remove "- (none yet)".`,
    dependsOn: [],
    verify: `grep -q -- '^- ${feature}' README.md`,
    submissions: [
      { "README.md": `${README_HEADER}- ${feature}\n` },
      { "README.md": `${README_HEADER}- word counts\n- slugs\n` },
    ],
  };
}

export const TODOS: readonly DemoTodo[] = [
  createReadmeTodo("readme-counts", "word counts"),
  createReadmeTodo("readme-slugs", "slugs"),
  createFunctionTodo(
    "words",
    "lower-cases text and returns its runs of letters, without punctuation",
    'words("Hi, you!")',
    '["hi", "you"]',
    [],
    "(text) => text.toLowerCase().match(/\\w+/g) ?? []",
  ),
  createFunctionTodo("count", "counts words", 'count("a b a")', "3", ["words"], "(text) => words(text).length"),
  createFunctionTodo(
    "longest",
    "finds the longest word",
    'longest("a ccc bb")',
    '"ccc"',
    ["words"],
    // The first submission sorts in the wrong order, and fails its check.
    "(text) => words(text).sort((a, b) => a.length - b.length)[0]",
    "(text) => words(text).sort((a, b) => b.length - a.length)[0]",
  ),
  createFunctionTodo(
    "stats",
    "sums a text up",
    'stats("a ccc")',
    '{ count: 2, longest: "ccc" }',
    ["count", "longest"],
    "(text) => ({ count: count(text), longest: longest(text) })",
  ),
  createFunctionTodo(
    "slug",
    "joins words with dashes",
    'slug("Hi, you!")',
    '"hi-you"',
    ["words"],
    '(text) => words(text).join("-")',
  ),
  createFunctionTodo("lines", "counts lines", 'lines("a\\nb")', "2", [], '(text) => text.split("\\n").length'),
];
