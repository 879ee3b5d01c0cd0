/** Parameter schemas and argument normalization shared by the package's tools. */

interface ActionSchema<Actions, Properties> {
  readonly type: "object";
  readonly required: readonly ["action"];
  readonly properties: { readonly action: { readonly type: "string"; readonly enum: Actions } } & Properties;
}

/** Builds the schema of a tool with an `action` parameter, which uses fewer prompt tokens than one tool per action. */
export function buildActionSchema<const Actions extends readonly string[], const Properties extends object>(
  actions: Actions,
  properties: Properties,
): ActionSchema<Actions, Properties> {
  return {
    type: "object",
    required: ["action"],
    properties: { action: { type: "string", enum: actions }, ...properties },
  };
}

/** Removes null and "" values, which small models send for unused parameters. Keeps "" for `allowEmptyNames`. */
export function omitEmptyArguments(args: unknown, allowEmptyNames: readonly string[] = []): Record<string, unknown> {
  return Object.fromEntries(
    Object.entries(args ?? {}).filter(
      ([name, value]) => value !== null && (value !== "" || allowEmptyNames.includes(name)),
    ),
  );
}
