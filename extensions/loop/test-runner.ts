/** Resolves a loop's test command and runs it like Pi's bash tool: with the user's shell, prefix and abort signal. */
import { createLocalBashOperations, type ExtensionAPI, type ExtensionContext } from "@earendil-works/pi-coding-agent";
import { BoundedOutput } from "../../orchestrator/process/bounded-output.ts";
import { loadSettings } from "../../orchestrator/settings/settings.ts";
import { getErrorMessage, UserError } from "../../orchestrator/system/errors.ts";
import { expandHome, findCheckout } from "../../orchestrator/system/paths.ts";
import { quoteShellArgument, toSingleLine, truncateMiddle } from "../../orchestrator/system/text.ts";
import { detectTestCommand } from "../../orchestrator/workspace/dependencies.ts";

export type TestOutcome =
  | { readonly kind: "passed" }
  | { readonly kind: "failed"; readonly output: string }
  | { readonly kind: "unfinished"; readonly reason: string };

const TIMEOUT_MINUTES = 30;
const MAX_OUTPUT_CHARS = 4000;
const COMMAND_NOT_FOUND_EXIT_CODE = 127;

/** Returns the project check that a swarm run would use, prefixed with `cd` if `cwd` is not the checkout root. */
export function resolveTestCommand({ cwd }: ExtensionContext): string {
  const checkoutRoot = findCheckout(cwd) ?? cwd;
  const command = loadSettings(checkoutRoot).verify ?? detectTestCommand(checkoutRoot);
  if (!command)
    throw new UserError(`No test command was detected in ${checkoutRoot}. Specify one: /loop tests <command>`);
  return checkoutRoot === cwd ? command : `cd ${quoteShellArgument(checkoutRoot)} && ${command}`;
}

export async function runTests(pi: ExtensionAPI, ctx: ExtensionContext, command: string): Promise<TestOutcome> {
  const { shellPath, shellCommandPrefix = "" } = pi.getSettings();
  const shell = createLocalBashOperations({ shellPath: shellPath && expandHome(shellPath) });
  const output = new BoundedOutput();
  const options = {
    onData: (data: Buffer) => output.appendChunk(data),
    signal: ctx.signal,
    timeout: TIMEOUT_MINUTES * 60,
  };
  ctx.ui.setWorkingMessage(`Running ${toSingleLine(command, 60)}`);
  try {
    // CI=true disables the watch mode of test runners.
    const { exitCode } = await shell.exec(`${shellCommandPrefix}\nexport CI=true\n${command}`, ctx.cwd, options);
    if (exitCode === 0) return { kind: "passed" };
    if (exitCode === COMMAND_NOT_FOUND_EXIT_CODE) throw new Error(toSingleLine(truncateMiddle(`${output}`, 300)));
    return { kind: "failed", output: `${truncateMiddle(`${output}`, MAX_OUTPUT_CHARS)}\n(exit code ${exitCode})` };
  } catch (error) {
    const cause = getErrorMessage(error).replace(/^timeout:.*/, `timed out after ${TIMEOUT_MINUTES} minutes`);
    return { kind: "unfinished", reason: `the test command did not complete (${cause})` };
  } finally {
    ctx.ui.setWorkingMessage();
  }
}
