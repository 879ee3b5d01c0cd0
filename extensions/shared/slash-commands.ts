/** Registration, argument parsing and output for slash commands, in all of Pi's modes. */
import { writeFileSync } from "node:fs";
import type { ExtensionAPI, ExtensionCommandContext, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { getErrorMessage, UserError } from "../../orchestrator/system/errors.ts";
import { sanitizeText } from "../../orchestrator/system/text.ts";

export interface SlashCommand {
  readonly description: string;
  /** Completion candidates for the first argument. */
  readonly argumentCompletions?: readonly string[];
  run(args: string, ctx: ExtensionCommandContext): Promise<void>;
}

/** Registers the command `name`. An error thrown by `run` is shown as a message, without a stack trace. */
export function registerSlashCommand(
  pi: ExtensionAPI,
  name: string,
  { description, argumentCompletions = [], run }: SlashCommand,
): void {
  pi.registerCommand(name, {
    description,
    getArgumentCompletions: (prefix) =>
      argumentCompletions
        .filter((completion) => completion.startsWith(prefix) && completion !== prefix)
        .map((value) => ({ value, label: value })),
    handler: (args, ctx) =>
      run(args.trim(), ctx).catch((error: unknown) => showMessage(ctx, getErrorMessage(error), "error")),
  });
}

/** Without a UI, writes to stderr, and sets exit code 1 unless `level` is `info`, so that scripts detect failure. */
export function showMessage(ctx: ExtensionContext, text: string, level: "info" | "warning" | "error" = "info"): void {
  if (ctx.hasUI) ctx.ui.notify(sanitizeText(text), level);
  else console.error(sanitizeText(text));
  if (!ctx.hasUI && level !== "info") process.exitCode = 1;
}

/** Shows a command's output. In print mode, writes to file descriptor 1, because Pi redirects `process.stdout`. */
export function showResult(ctx: ExtensionContext, text: string): void {
  if (ctx.mode === "print") writeFileSync(1, `${sanitizeText(text)}\n`);
  else showMessage(ctx, text);
}

/** Splits `text` at unquoted whitespace and removes the quotes. Performs no shell expansion. */
export function splitArguments(text: string): string[] {
  const tokens = text.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? [];
  return tokens.map((token) => token.replace(/"([^"]*)"|'([^']*)'/g, "$1$2"));
}

/** Extracts `--<name> 50`, `--<name>=200k` or `--<name> 1.5m` from `args`. Returns its value and the other args. */
export function extractNumericOption(args: string, name: string): [number | undefined, string] {
  const optionPattern = new RegExp(`(?:^|\\s)--${name}(?:=|\\s+|$)(\\S*)`);
  const value = optionPattern.exec(args)?.[1];
  if (value === undefined) return [undefined, args];
  const [, digits = "", unit = ""] = /^(\d+(?:[,_]\d{3})*(?:\.\d+)?)([km]?)$/.exec(value.toLowerCase()) ?? [];
  const amount = Math.round(Number(digits.replace(/[,_]/g, "")) * ({ k: 1e3, m: 1e6 }[unit] ?? 1));
  if (amount < 1) throw new UserError(`--${name} takes a positive number, such as 50 or 200k, not "${value}".`);
  return [amount, args.replace(optionPattern, "").trim()];
}

/** Throws if `toolName` is disabled. A command that only this tool can complete would otherwise never finish. */
export function requireTool(pi: ExtensionAPI, toolName: string): void {
  if (pi.getAllTools().some(({ name }) => name === toolName)) return;
  throw new UserError(`The tool ${toolName} is disabled, and this command requires it. Add it to Pi's --tools.`);
}
