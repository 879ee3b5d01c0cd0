/**
 * Planning in the text protocol. A model of this size cannot write a shell command or a dependency graph, so it lists
 * changes with one example each, as data, and the checks and dependencies are derived from those.
 */
import { dirname, extname } from "node:path";
import * as z from "zod";
import type { ParseResult, TextTask } from "../child/conversation-options.ts";
import { parseJsonReply } from "../child/replies/json.ts";
import { getGrammar } from "../syntax/languages.ts";
import { quoteShellArgument } from "../system/text.ts";
import type { TodoDraft } from "../todos/drafts.ts";

const MAX_TODOS = 12;
/** A function with a parameter list, unless the goal only tells the coder to call it. */
const SIGNATURE =
  /(?<![\w.$])(?<!\b(?:use|uses|using|with|via|calls?|calling|like|returns?) `?)([A-Za-z_]\w*)\([\w\s,=]*\)/g;

const Step = z.object({
  file: z.string().min(1),
  name: z.string().min(1),
  task: z.string().min(1),
  args: z.record(z.string(), z.unknown()),
  returns: z.unknown(),
});
type Step = z.infer<typeof Step>;

/** The functions that `goal` introduces. A small model ends its list after the first unless the schema requires them. */
export function listRequiredFunctions(goal: string, projectOverview: string): string[] {
  const existingNames = new Set(projectOverview.match(/\w+/g));
  const names = [...goal.matchAll(SIGNATURE)].map(([, name = ""]) => name);
  return [...new Set(names)].filter((name) => !existingNames.has(name)).slice(0, MAX_TODOS);
}

export function buildTextPlanInstruction(requiredFunctions: readonly string[]): string {
  return [
    "List one todo for each function that the goal asks to add or change, and no others. Give each the shortest possible example: one or two letters or words, or up to three small numbers.",
    'Reply on one line, like this: {"todos":[{"file":"calc.py","name":"add","task":"Returns the sum of a and b.","args":{"a":2,"b":3},"returns":5}]}',
    requiredFunctions.length > 0
      ? `The functions are: ${requiredFunctions.join(", ")}.`
      : "For a change that is not a function, args is {} and returns is null.",
  ].join("\n");
}

/** `validatePlan` gets the arguments that a `plan` call would have had. */
export function createPlanningTask(
  requiredFunctions: readonly string[],
  validatePlan: (args: unknown) => ParseResult<TodoDraft[]>,
): TextTask<TodoDraft[]> {
  const Plan = z.object({ todos: z.array(Step).min(Math.max(1, requiredFunctions.length)).max(MAX_TODOS) });
  return {
    getFormat: () => ({ jsonSchema: z.toJSONSchema(Plan), maxTokens: 2048, temperature: 0.2 }),
    parseReply: (text) => {
      const listed = Plan.safeParse(parseJsonReply(text)).data?.todos.map(normalizeStep) ?? [];
      const steps = [...new Map(listed.map((step) => [`${step.file} ${step.name}`, step])).values()];
      const isComplete =
        steps.length > 0 && requiredFunctions.every((name) => steps.some((step) => step.name === name));
      if (!isComplete) return { problem: `That plan is incomplete. ${buildTextPlanInstruction(requiredFunctions)}` };
      return validatePlan({ todos: steps.map((step, index) => toPlanEntry(step, index, steps)) });
    },
  };
}

function normalizeStep(step: Step): Step {
  return { ...step, file: step.file.replace(/^\.?\//, ""), name: step.name.replace(/\(.*/s, "").trim() };
}

/** A step follows the earlier ones that change its file or whose function it mentions. */
function toPlanEntry(step: Step, index: number, steps: readonly Step[]): object {
  const mentionedWords = new Set(step.task.match(/[\w$]+/g));
  const earlier = steps.slice(0, index);
  const used = earlier.filter(({ name, file }) => file !== step.file && mentionedWords.has(name));
  const previousInFile = earlier.findLast(({ file }) => file === step.file);
  const example = buildExample(step);
  const parameters = getGrammar(step.file) ? `(${Object.keys(step.args).join(", ")})` : "";
  const body = [
    `In ${step.file}, write ${step.name}${parameters}: ${step.task}`,
    example?.description,
    ...used.map(({ name, file }) => `Use ${name} from ${file}.`),
  ];
  return {
    key: String(index),
    title: `Write ${step.name} in ${step.file}`,
    body: body.filter(Boolean).join("\n"),
    depends_on: [...used, previousInFile ?? []].flat().map((dependency) => String(steps.indexOf(dependency))),
    verify: example?.check,
  };
}

/** The step's example as prose, and as a command. Undefined without one, or for a language that needs a build. */
function buildExample({ file, name, args, returns }: Step): { description: string; check: string } | undefined {
  const grammar = getGrammar(file);
  if (!/^\w+$/.test(name) || !/^[\w./-]+$/.test(file) || returns === null || returns === undefined) return undefined;
  const formatLiteral = grammar === "python" ? formatPythonLiteral : (value: unknown): string => JSON.stringify(value);
  const call = `${name}(${Object.values(args).map(formatLiteral).join(", ")})`;
  const expected = formatLiteral(returns);
  const description = `\`${call}\` returns \`${expected}\`.`;
  if (grammar === "python") {
    const moduleName = file.slice(0, -extname(file).length).replaceAll("/", ".");
    // JSON has no tuples.
    const actual = Array.isArray(returns) ? `list(${call})` : call;
    const script = `from ${moduleName} import ${name}; actual = ${actual}; assert actual == ${expected}, actual`;
    return {
      description,
      check: `PYTHONPATH=${quoteShellArgument(dirname(file))} python3 -B -c ${quoteShellArgument(script)}`,
    };
  }
  if (grammar !== "javascript" && grammar !== "typescript") return undefined;
  const script = `import("./${file}").then(async ({ ${name} }) => assert.deepEqual(await ${call}, ${expected}))`;
  return { description: `${description} Export it.`, check: `node -e ${quoteShellArgument(script)}` };
}

function formatPythonLiteral(value: unknown): string {
  const keywords: Readonly<Record<string, string>> = { true: "True", false: "False", null: "None" };
  return JSON.stringify(value).replace(/"(?:[^"\\]|\\.)*"|true|false|null/g, (token) => keywords[token] ?? token);
}
