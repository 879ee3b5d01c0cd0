/** The schema of a settings file. It also validates the flags of `run`, and generates swarm.schema.json. */
import bytes from "bytes";
import leven from "leven";
import parseDuration from "parse-duration";
import * as z from "zod";

export const LAUNCHERS = ["auto", "systemd", "process", "slurm"] as const;

/** Node's timers overflow at about 24.8 days. */
const MAX_DURATION_MS = 24 * 24 * 3_600_000;
/** Pi cannot start with less memory. */
const MIN_MEMORY_BYTES = 128 * 2 ** 20;

const DURATION_PATTERN = /^\s*(\d+(\.\d+)?\s*(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?)\s*)+$/i;
const SIZE_PATTERN = /^\s*(\d+(?:\.\d+)?)\s*([kmgt])(?:i?b?)\s*$/i;
const NUMBER_PATTERN = /^\s*(\d+(?:\.\d+)?|\d{1,3}(?:[,_]\d{3})+)([km]?)\s*$/i;

const durationSchema = createQuantitySchema(
  "a duration with its unit, such as 90s, 5m or 1h30m, of at most 24d",
  (text) => {
    const durationMs = DURATION_PATTERN.test(text) ? parseDuration(text) : null;
    return durationMs && durationMs <= MAX_DURATION_MS ? Math.ceil(durationMs) : undefined;
  },
);

const sizeSchema = createQuantitySchema("a size with its unit, such as 512M or 4G, of at least 128M", (text) => {
  const value = SIZE_PATTERN.test(text) ? bytes.parse(text.replace(SIZE_PATTERN, "$1$2b")) : null;
  return value && value >= MIN_MEMORY_BYTES ? value : undefined;
});

const positiveIntegerSchema = createPositiveNumberSchema("a positive integer", Number.isSafeInteger);
const createStringSchema = (expected: string): z.ZodString => z.string(createErrorOptions(expected));
const createStringListSchema = (expected: string): z.ZodArray<z.ZodString> =>
  z.array(createStringSchema(expected).min(1), createErrorOptions(`a list of ${expected}s`));

const modeNamesSchema = z
  .union([z.string().min(1), z.array(z.string().min(1)).min(1)], createErrorOptions("a mode's name or a list of them"))
  .describe("The mode that selects the role's model. A list is a pool of servers.");

const roleSchema = createSectionSchema({
  mode: modeNamesSchema,
  tools: createStringListSchema("tool name").describe(
    "The tools of the role's children, instead of the default tools.",
  ),
  extensions: createStringListSchema("path").describe("Pi extensions that the role's children load."),
});

export const SettingsFile = createSectionSchema({
  $schema: z.string(),
  jobs: positiveIntegerSchema.describe("The maximum number of concurrent children."),
  singleModel: z
    .union([z.boolean(), z.string().min(1)], createErrorOptions("true, false or provider/id"))
    .describe("Uses one model for every role: the coder's, or the provider/id given here."),
  verify: createStringSchema('a shell command, or "" for no check').describe('The project\'s check. "" means none.'),
  setup: createStringSchema("a shell command").describe("The command that prepares a new workspace."),
  memory: sizeSchema.describe("The memory limit of each child, such as 4G."),
  cpus: createPositiveNumberSchema("a positive number", Number.isFinite).describe(
    "The CPU quota of each child, in cores.",
  ),
  stall: durationSchema.describe("The timeout for a child that is idle and produces no output."),
  attempts: positiveIntegerSchema.describe("The maximum number of attempts for each todo."),
  maxTime: durationSchema.describe("Stops the run after this duration."),
  maxTokens: positiveIntegerSchema.describe("Stops the run after this many tokens."),
  launcher: z
    .enum(LAUNCHERS, createErrorOptions(`one of ${LAUNCHERS.join(", ")}`))
    .describe("How children are started."),
  slurm: createSectionSchema({
    partition: createStringSchema("a partition's name").describe("The partition that children run in."),
    options: createStringListSchema("srun option").describe("Additional arguments for srun."),
  }),
  merge: z.boolean(createErrorOptions("true or false")).describe("Merges a finished epic into the current branch."),
  writable: createStringListSchema("path").describe("Paths outside its workspace that a child may write to."),
  deadlines: createSectionSchema({
    reply: durationSchema.describe("The timeout for one model reply."),
    command: durationSchema.describe("The timeout for one command of a child."),
    check: durationSchema.describe("The timeout for one check."),
    attempt: durationSchema.describe("The timeout for one attempt."),
  }),
  roles: z
    .record(
      z.string(),
      // The short form is expanded first, because a union of both forms would give less specific errors.
      z.preprocess((role) => (typeof role === "string" || Array.isArray(role) ? { mode: role } : role), roleSchema),
      createErrorOptions("an object with one key per role"),
    )
    .describe("Each role's mode, tools and extensions."),
  servers: z
    .record(
      z.string(),
      createSectionSchema({
        slots: positiveIntegerSchema.describe("The maximum number of concurrent requests."),
        residentModels: positiveIntegerSchema.describe("The maximum number of models in memory."),
        contextTokens: positiveIntegerSchema.describe("The context window of each request, in tokens."),
        cachedConversations: positiveIntegerSchema.describe("The maximum number of conversations in the prompt cache."),
      }),
      createErrorOptions("an object with one key per provider"),
    )
    .describe("Overrides the probed server capabilities, keyed by Pi's provider name."),
});

export type SettingsFile = z.output<typeof SettingsFile>;

/** The content of swarm.schema.json. */
export function buildJsonSchema(): object {
  const options = { io: "input", target: "draft-7" } as const;
  const { $schema: _, ...shortRoleSchema } = z.toJSONSchema(modeNamesSchema, options);
  const schema = z.toJSONSchema(SettingsFile, options);
  const roles = schema.properties?.roles as { additionalProperties: object };
  roles.additionalProperties = { anyOf: [shortRoleSchema, roles.additionalProperties] };
  return { title: "pi-swarm settings", ...schema };
}

/** Returns the candidate with the smallest edit distance to `input`, or undefined if none is similar. */
export function findClosestMatch(input: string, candidates: readonly string[]): string | undefined {
  const normalizeName = (name: string): string => name.toLowerCase().replace(/[-_ ]/g, "");
  const normalizedInput = normalizeName(input);
  const maxDistance = Math.max(2, normalizedInput.length / 4);
  return candidates
    .map((name) => ({ name, distance: leven(normalizedInput, normalizeName(name)) }))
    .filter(({ name, distance }) => distance <= maxDistance || normalizedInput.includes(normalizeName(name)))
    .sort((a, b) => a.distance - b.distance)[0]?.name;
}

/** Creates an object schema in which every key is optional and unknown keys are errors. */
function createSectionSchema<Shape extends Record<string, z.ZodType>>(
  shape: Shape,
): z.ZodObject<{ -readonly [Key in keyof Shape]: z.ZodOptional<Shape[Key]> }, z.core.$strict> {
  const validKeys = Object.keys(shape).filter((key) => key !== "$schema");
  const formatUnknownKey = (key: string): string => {
    const closestKey = findClosestMatch(key, validKeys);
    return `"${key}" is not a setting. ${closestKey ? `Did you mean "${closestKey}"?` : `The keys are ${validKeys.join(", ")}.`}`;
  };
  const error: z.core.$ZodErrorMap = (issue) =>
    issue.code === "unrecognized_keys"
      ? issue.keys.map(formatUnknownKey).join(" ")
      : formatMismatch(`an object with any of ${validKeys.join(", ")}`, issue.input);
  return z.strictObject(shape, { error }).partial() as never;
}

/** Accepts a number, or a numeric string from a flag. The suffixes `k` and `M` multiply by 1,000 and 1,000,000. */
function createPositiveNumberSchema(
  expected: string,
  isValid: (value: number) => boolean,
): z.ZodType<number, string | number> {
  return z.union([z.number(), z.string()], createErrorOptions(expected)).transform((input, context) => {
    const [, digits = "", unit = ""] = NUMBER_PATTERN.exec(String(input)) ?? [];
    const value = Number(`${digits.replace(/[,_]/g, "")}e${{ k: 3, m: 6 }[unit.toLowerCase()] ?? 0}`);
    return value > 0 && isValid(value) ? value : rejectInput(context, expected, input);
  });
}

function createQuantitySchema(
  expected: string,
  parseQuantity: (input: string) => number | undefined,
): z.ZodType<number, string> {
  return z
    .string(createErrorOptions(expected))
    .transform((input, context) => parseQuantity(input) ?? rejectInput(context, expected, input));
}

function rejectInput(context: z.RefinementCtx, expected: string, input: unknown): never {
  context.addIssue(formatMismatch(expected, input));
  return z.NEVER;
}

function createErrorOptions(expected: string): { error: (issue: { input?: unknown }) => string } {
  return { error: ({ input }) => formatMismatch(expected, input) };
}

function formatMismatch(expected: string, input: unknown): string {
  return `expected ${expected}, but got ${JSON.stringify(input)}.`;
}
