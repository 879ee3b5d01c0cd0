/** Detects usage examples and placeholders in model-written code, which must not be written to the file. */
import { UserError } from "../system/errors.ts";
import { type Declaration, isDefinition } from "./outline.ts";

const EXAMPLE_STATEMENT = /^(print|console\.|assert\b|doctest|if __name__|pass$|\.\.\.$)/;
const ELISION_COMMENT =
  /(?:#|\/\/|\/\*)\s*(?:\.\.\.|…|.*\b(?:(?:existing|rest of the|remaining|other) (?:code|function|method|logic|implementation)|(?:remains?|stays?) (?:the same|unchanged)))/i;
const COMMENT = /#.*|\/\/.*|\/\*[\s\S]*?\*\//g;

/** Removes the example calls that models append, which would run whenever the file is imported. */
export function dropExamples(
  fragment: string,
  incoming: readonly Declaration[],
  existing: readonly Declaration[],
): Declaration[] {
  const definedNames = incoming.filter(isDefinition).map(({ name }) => name);
  const examples = incoming.filter(({ kind, start, end }) => {
    const text = fragment.slice(start, end);
    return (
      kind === "statement" && (EXAMPLE_STATEMENT.test(text) || definedNames.some((name) => text.startsWith(`${name}(`)))
    );
  });
  const code = incoming.filter((declaration) => !examples.includes(declaration));
  const isExampleVariable = ({ kind, name, start, coreStart }: Declaration, index: number): boolean =>
    kind === "variable" &&
    start === coreStart &&
    examples.length > 0 &&
    index > code.findLastIndex(isDefinition) &&
    ![...existing, ...code].some((declaration) =>
      declaration.name === name
        ? existing.includes(declaration)
        : declaration.kind !== "variable" && usesVariable(declaration, name),
    );
  return code.filter((declaration, index) => !isExampleVariable(declaration, index));
}

/** Whether the body has no code. Throws if it has code and an elision comment: merging would delete the elided part. */
export function isPlaceholder(
  fragment: string,
  { name, start, end, body, docstring }: Declaration,
  source: string,
): boolean {
  if (body === undefined) return false;
  const statements = fragment.slice(docstring?.end ?? body.start, body.end);
  if (/^[{\s]*(pass|\.\.\.)?[\s}]*$/.test(statements.replace(COMMENT, ""))) return true;
  const elision = ELISION_COMMENT.exec(fragment.slice(start, end))?.[0];
  if (elision && !source.includes(elision))
    throw new UserError(`Your ${name} leaves out code. Send the whole function.`);
  return false;
}

function usesVariable({ identifiers, parameters }: Declaration, name: string): boolean {
  return identifiers.has(name) && !parameters.split(/\W/).includes(name);
}
