/** One `pi --mode rpc` process in its resource group, and the client for its JSON Lines protocol. */
import bytes from "bytes";
import { BoundedOutput } from "../../process/bounded-output.ts";
import type { Environment } from "../../process/environment.ts";
import type { ProcessTree, ResourceGroup } from "../../process/resource-group.ts";
import { raceWithSignal } from "../../system/clock.ts";
import { parseJson, readLines } from "../../system/lines.ts";
import { resolvePackagePath } from "../../system/paths.ts";
import { toSingleLine } from "../../system/text.ts";
import { CHILD_REQUEST_PREFIX, type ChildRequest, type ChildResponse } from "../protocol.ts";
import { detectProviderExtensions } from "./agent-directory.ts";
import type { PiInstallation } from "./installation.ts";
import { ChildMessage, ChildRequestSchema } from "./rpc-messages.ts";

export interface ChildOptions {
  /** The command line that starts Pi in RPC mode. */
  readonly argv: readonly string[];
  readonly resourceGroup: ResourceGroup;
  readonly cwd: string;
  readonly env: Environment;
  /** The role extensions that `argv` loads. */
  readonly extensions: readonly string[];
}

export interface ChildListener {
  onMessage(message: ChildMessage): void;
  onRequest(request: ChildRequest): Promise<ChildResponse>;
}

/** The child has exited or rejected a command, and must not be sent another. */
export class ChildUnavailableError extends Error {
  override name = "ChildUnavailableError";
}

export const MAX_LINE_CHARS = 64 * 2 ** 20;

/** Disables discovery, because each extension, skill and context file would add prompt tokens to every request. */
const PI_FLAGS = `--mode rpc --no-session --offline --no-approve --no-extensions --no-skills --no-prompt-templates
  --no-themes --no-context-files --no-mcp`.split(/\s+/);
const DIALOG_METHODS = ["input", "select", "confirm", "editor"];

export function buildChildArgv(pi: PiInstallation, agentDir: string, extensions: readonly string[]): string[] {
  const extensionPaths = [resolvePackagePath("dist/child.js"), ...detectProviderExtensions(agentDir), ...extensions];
  return [...pi.argv, ...PI_FLAGS, "--agent-dir", agentDir, ...extensionPaths.flatMap((path) => ["-e", path])];
}

export class Child {
  readonly resourceGroup: ResourceGroup;
  readonly extensions: readonly string[];
  /** Resolves with the exit reason. */
  readonly exited: Promise<string>;
  listener: ChildListener | undefined;
  isAlive = true;
  readonly #processTree: ProcessTree;
  readonly #pendingCommands = new Map<string, PromiseWithResolvers<unknown>>();
  readonly #exitController = new AbortController();
  #commandCount = 0;
  #exitReason: string | undefined;

  constructor({ argv, resourceGroup, cwd, env, extensions }: ChildOptions) {
    this.resourceGroup = resourceGroup;
    this.extensions = extensions;
    this.#processTree = resourceGroup.startProcess(argv, { cwd, env, role: "agent" });
    const stderrOutput = new BoundedOutput();
    const { stdin, stdout, stderr } = this.#processTree.process;
    // A write fails if the child has just exited. `exited` reports the cause.
    stdin?.on("error", () => {});
    stderr.on("data", (chunk: Buffer) => stderrOutput.appendChunk(chunk));
    readLines(stdout, {
      maxChars: MAX_LINE_CHARS,
      onLine: (line) => this.#handleLine(line),
      onOverflow: () => void this.kill(`it sent a line longer than ${bytes(MAX_LINE_CHARS)}`),
    });
    this.exited = this.#processTree.exited.then(async (exitCode) => {
      this.isAlive = false;
      await this.#processTree.drainOutput();
      this.#exitReason ??= this.#describeExit(exitCode, stderrOutput.toString());
      for (const { reject } of this.#pendingCommands.values()) reject(new ChildUnavailableError(this.#exitReason));
      this.#exitController.abort();
      await resourceGroup.close();
      return this.#exitReason;
    });
  }

  /** Sends one of Pi's RPC commands, and returns the data of its response. */
  async sendCommand(type: string, fields: object = {}): Promise<unknown> {
    if (!this.isAlive) throw new ChildUnavailableError(await this.exited);
    this.#commandCount++;
    const id = String(this.#commandCount);
    const response = Promise.withResolvers<unknown>();
    this.#pendingCommands.set(id, response);
    this.#sendMessage({ ...fields, type, id });
    return response.promise.finally(() => this.#pendingCommands.delete(id));
  }

  /** Waits until `promise` settles or the child exits. Returns the exit reason if the child has exited. */
  async waitUntilSettledOrExited(promise: Promise<unknown>): Promise<string | undefined> {
    await raceWithSignal(promise, this.#exitController.signal).catch(() => {});
    return this.isAlive ? undefined : this.exited;
  }

  /** `exited` resolves with `reason`, unless an exit reason was recorded earlier. */
  async kill(reason: string): Promise<void> {
    this.#exitReason ??= reason;
    this.isAlive = false;
    await this.#processTree.kill();
    await this.exited;
  }

  /** Kills the child. A child with role extensions first gets `graceMs`, so that they can save their state. */
  async terminate(graceMs: number): Promise<void> {
    return this.extensions.length === 0 ? this.kill("it was dismissed") : this.shutDownGracefully(graceMs);
  }

  /** Closes stdin, which makes Pi shut down, and kills it if it has not exited after `graceMs`. */
  async shutDownGracefully(graceMs: number): Promise<void> {
    this.#processTree.process.stdin?.end();
    const timer = setTimeout(() => void this.kill("it did not exit"), graceMs);
    await this.exited;
    clearTimeout(timer);
  }

  #describeExit(exitCode: number | undefined, stderr: string): string {
    const { jobTerminationReason } = this.#processTree;
    const { oomKillCount, limits } = this.resourceGroup;
    if (jobTerminationReason !== undefined) return jobTerminationReason;
    if (oomKillCount > 0) return `it exceeded its ${bytes(limits.memoryBytes)} memory limit`;
    const status = exitCode === undefined ? "it was killed" : `it exited with code ${exitCode}`;
    return [status, toSingleLine(stderr, 400)].filter(Boolean).join(": ");
  }

  #sendMessage(message: object): void {
    this.#processTree.process.stdin?.write(`${JSON.stringify(message)}\n`);
  }

  #handleLine(line: string): void {
    const message = ChildMessage.safeParse(parseJson(line)).data;
    if (message?.type === "response") {
      const pending = this.#pendingCommands.get(message.id);
      if (message.success) pending?.resolve(message.data);
      else pending?.reject(new ChildUnavailableError(`it refused a command: ${message.error}`));
    } else if (message?.type === "extension_ui_request") {
      if (DIALOG_METHODS.includes(message.method)) void this.#respondToDialog(message.id, message.title ?? "");
    } else if (message) this.listener?.onMessage(message);
  }

  /** Serves a `ChildRequest`. Any other dialog is cancelled, because a child has no user. */
  async #respondToDialog(id: string, title: string): Promise<void> {
    const json = title.startsWith(CHILD_REQUEST_PREFIX)
      ? parseJson(title.slice(CHILD_REQUEST_PREFIX.length))
      : undefined;
    const request = ChildRequestSchema.safeParse(json).data;
    const response = request && (await this.listener?.onRequest(request));
    if (response) this.#sendMessage({ type: "extension_ui_response", id, value: JSON.stringify(response) });
    else this.#sendMessage({ type: "extension_ui_response", id, cancelled: true });
  }
}
