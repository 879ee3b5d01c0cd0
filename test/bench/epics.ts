// Generates seeded projects and epics. Each todo adds one module that depends on a library file and on its dependencies' modules.
import { hash } from "node:crypto";

/** Each function returns the indexes of the dependencies of the todo at `index`. */
const SHAPES = {
  wide: () => [],
  /** Two chains. */
  deep: (index) => (index < 2 ? [] : [index - 2]),
  /** The first third have no dependencies. Each other todo depends on one or two earlier todos. */
  mixed: (index, size, random) =>
    index < size / 3 ? [] : random.sample(index, Math.min(index, 1 + random.nextInt(2))),
  chain: (index) => (index === 0 ? [] : [index - 1]),
};

export const SHAPE_NAMES = Object.keys(SHAPES);
export const CHECK_COMMAND = "node check.js";

const LIBRARY_COUNT = 6;
const AGENTS_BYTES = 8192;
/** The simulated durations of the whole test suite, and of one module's tests. */
const SUITE_SECONDS = 5;
const MODULE_SECONDS = 2;
const WORDS =
  "keep each value within its range and return early when the input is empty so that callers never see a partial result".split(
    " ",
  );

/** A trivial epic's todos each write one line, with nothing to read and no check. `plannerRatio` is the fraction of todos with the planner role. */
export function generateEpic({ seed, size, shape, isTrivial = false, plannerRatio = 0, speedup = 1 }) {
  const random = createRandom(seed);
  const files = isTrivial ? { "README.md": "# Sample\n" } : generateProjectFiles(random, speedup);
  const plannerIndexes = new Set(random.sample(size, Math.round(size * plannerRatio)));
  const todos = [];
  for (let index = 0; index < size; index++) {
    const name = `part${String(index).padStart(5, "0")}`;
    const dependencies = SHAPES[shape](index, size, random).map((dependencyIndex) => todos[dependencyIndex]);
    todos.push({
      id: (0xb0000000 + index).toString(16),
      name,
      title: `Add ${name}`,
      path: `src/${name}.js`,
      model: plannerIndexes.has(index) ? "planner" : "coder",
      dependencies,
      ...(isTrivial ? generateTrivialTask(name) : generateModuleTask(name, dependencies, random)),
    });
  }
  const expectedFiles = { ...files, ...Object.fromEntries(todos.map(({ path, content }) => [path, content])) };
  return { id: "e0000000", files, todos, expectedFiles, check: isTrivial ? "" : CHECK_COMMAND };
}

/** Returns the task prompt that the peers send, which has the same heading as pi-swarm's. */
export function formatTaskPrompt({ title, body }) {
  return `# Your todo: ${title}\n\n${body}`;
}

export function writeTodos(fixture, epic) {
  const writeTodo = ({ id, title, body }, fields) => {
    const frontMatter = { id, title, tags: [], status: "open", created_at: "2026-01-01T00:00:00.000Z", ...fields };
    fixture.writeFile(`.pi/todos/${id}.md`, `${JSON.stringify(frontMatter, null, 2)}\n\n${body}\n`);
  };
  writeTodo({ id: epic.id, title: "Build the parts", body: "Each part is one small module." });
  for (const todo of epic.todos) {
    const tags = todo.model === "planner" ? ["role:planner"] : [];
    writeTodo(todo, { tags, verify: todo.verify, parent: epic.id, depends_on: todo.dependencies.map(({ id }) => id) });
  }
}

function generateTrivialTask(name) {
  return {
    body: `Create src/${name}.js, exporting its name.`,
    content: `module.exports = "${name}";\n`,
    readBatches: [],
  };
}

/** `readBatches` has the files that the todo names and then, for half of the todos, one file that it does not name. */
function generateModuleTask(name, dependencies, random) {
  const libraryIndex = random.nextInt(LIBRARY_COUNT);
  const namedPaths = [`lib/base${libraryIndex}.js`, ...dependencies.map(({ path }) => path)];
  const unnamedPath = `lib/base${(libraryIndex + 1) % LIBRARY_COUNT}.js`;
  const addend = 1 + random.nextInt(99);
  const total = dependencies.reduce((sum, dependency) => sum + dependency.total, addend + libraryIndex);
  const terms = namedPaths.map((path) => `require("../${path}").value`).join(" + ");
  return {
    total,
    body: `Create src/${name}.js. Its value adds ${addend} to the values of ${namedPaths.join(" and ")}. ${generateProse(random, 250)}\nRun its tests with \`${CHECK_COMMAND} ${name}\`.`,
    content: `${generateComments(random, 500 + random.nextInt(700))}exports.value = ${terms} + ${addend};\nexports.expected = ${total};\n`,
    readBatches: random.nextInt(2) ? [namedPaths, [unnamedPath]] : [namedPaths],
    /** For a quarter of the todos, the model first writes `buggyText`, and corrects it after the tests fail. */
    injectedBug: random.nextInt(4) === 0 ? { buggyText: ` - ${addend};`, correctText: ` + ${addend};` } : undefined,
  };
}

function generateProjectFiles(random, speedup) {
  const checkScript = `const { existsSync, readdirSync } = require("node:fs");
const only = process.argv[2];
for (const file of only ? [only] : existsSync("src") ? readdirSync("src") : []) {
  const { value, expected } = require("./src/" + file);
  if (value !== expected) {
    console.log("FAILED " + file + ": " + value + " is not " + expected);
    process.exitCode = 1;
  }
}
// Stands in for the time that real tests take.
setTimeout(() => process.exitCode || console.log("PASSED"), (only ? ${MODULE_SECONDS} : ${SUITE_SECONDS}) * ${1000 / speedup});
`;
  const libraries = Array.from({ length: LIBRARY_COUNT }, (_, index) => [
    `lib/base${index}.js`,
    `${generateComments(random, 1500 + random.nextInt(2500))}exports.value = ${index};\n`,
  ]);
  const agentsText = `# Conventions\n\n${generateComments(random, AGENTS_BYTES).replaceAll("//", "-")}`.slice(
    0,
    AGENTS_BYTES,
  );
  return { "AGENTS.md": agentsText, "check.js": checkScript, ...Object.fromEntries(libraries) };
}

function generateComments(random, charCount) {
  return Array.from({ length: Math.round(charCount / 80) }, () => `// ${generateProse(random, 74)}\n`).join("");
}

function generateProse(random, charCount) {
  let text = "Then";
  while (text.length < charCount) text += ` ${WORDS[random.nextInt(WORDS.length)]}`;
  return `${text}.`;
}

function createRandom(seed) {
  let drawCount = 0;
  const nextInt = (limit) => hash("sha256", `${seed}/${drawCount++}`, "buffer").readUInt32BE() % limit;
  /** Returns `count` distinct integers below `limit`. */
  const sample = (limit, count) => {
    const remaining = Array.from({ length: limit }, (_, index) => index);
    return Array.from({ length: count }, () => remaining.splice(nextInt(remaining.length), 1)[0]);
  };
  return { nextInt, sample };
}
