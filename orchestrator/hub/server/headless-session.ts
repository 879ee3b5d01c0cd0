/**
 * A Pi process that the hub runs in RPC mode, with the user's configuration, one fixed model and a child's resource
 * limits.
 */
import { statSync } from "node:fs";
import * as z from "zod";
import { findPi } from "../../child/pi/installation.ts";
import { Child, ChildUnavailableError } from "../../child/pi/process.ts";
import { type ChildMessage, ModelCatalog } from "../../child/pi/rpc-messages.ts";
import { formatModelName } from "../../models/model.ts";
import { getUserBusEnvironment } from "../../process/backends/systemd.ts";
import { CHILD_VARIABLE, NON_INTERACTIVE_ENVIRONMENT } from "../../process/environment.ts";
import { Launcher } from "../../process/launcher.ts";
import { getParallelismVariables, resolveLimits } from "../../process/limits.ts";
import { loadSettings } from "../../settings/settings.ts";
import { raceWithSignal } from "../../system/clock.ts";
import { getErrorMessage, UserError } from "../../system/errors.ts";
import { findCheckout } from "../../system/paths.ts";
import { formatList } from "../../system/text.ts";
import { HEADLESS_VARIABLE, MAX_DRAFT_CHARS, type SessionCommand } from "../protocol/messages.ts";

export interface HeadlessSessionOptions {
  readonly cwd: string;
  /** The session file to resume. If omitted, a new session is created. */
  readonly file?: string;
  readonly name?: string;
  /** The exact `provider/id`. */
  readonly model: string;
  /** The thinking level. Defaults to the session's level, then to Pi's default. */
  readonly thinking?: string;
}

const START_TIMEOUT_MS = 2 * 60_000;
const EXIT_GRACE_MS = 2000;
/** Closing an idle session loses no state: the next prompt resumes it from its file. */
const IDLE_TIMEOUT_MS = 30 * 60_000;

const PiSessionState = z.object({
  model: z.object({ provider: z.string(), id: z.string() }).optional(),
  thinkingLevel: z.string(),
  isStreaming: z.boolean(),
  sessionFile: z.string(),
});
type PiSessionState = z.infer<typeof PiSessionState>;

export class HeadlessSession {
  readonly file: string;
  readonly cwd: string;
  /** The model and thinking level at startup. `#sendPrompt` closes the session if they have changed. */
  readonly model: string;
  /** Resolves after the process has exited and been cleaned up, with the exit reason, or undefined after `close`. */
  readonly exited: Promise<string | undefined>;
  isBusy = false;
  draft = "";
  readonly #child: Child;
  readonly #idleTimer = setTimeout(() => {
    if (!this.isBusy) void this.close();
  }, IDLE_TIMEOUT_MS).unref();
  #isClosing = false;

  static async start({ cwd, file, name, model, thinking }: HeadlessSessionOptions): Promise<HeadlessSession> {
    if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) throw new UserError(`There is no directory ${cwd}.`);
    const settings = loadSettings(findCheckout(cwd) ?? cwd);
    const pi = await findPi();
    const limits = resolveLimits(settings);
    const flags = Object.entries({ mode: "rpc", session: file, name, model, thinking });
    const argv = [...pi.argv, ...flags.flatMap(([flag, value]) => (value ? [`--${flag}`, value] : []))];
    const env = {
      ...(process.env as Record<string, string>),
      ...NON_INTERACTIVE_ENVIRONMENT,
      ...getUserBusEnvironment(),
      ...getParallelismVariables(limits),
      [CHILD_VARIABLE]: "1",
      [HEADLESS_VARIABLE]: "1",
    };
    // `cwd` is on this machine, so the process runs locally even if the project's launcher is Slurm.
    const kind = settings.launcher === "slurm" ? "auto" : settings.launcher;
    const launcher = await Launcher.open({ kind, limits, processTagFile: undefined });
    try {
      const child = new Child({ argv, cwd, env, resourceGroup: await launcher.openResourceGroup(), extensions: [] });
      const state = await raceWithSignal(
        verifyModelSelection(child, model, thinking),
        AbortSignal.timeout(START_TIMEOUT_MS),
      );
      return new HeadlessSession(child, launcher, cwd, state);
    } catch (error) {
      await launcher[Symbol.asyncDispose]();
      throw error instanceof UserError ? error : new UserError(`Pi did not start: ${getErrorMessage(error)}`);
    }
  }

  private constructor(child: Child, launcher: Launcher, cwd: string, state: PiSessionState) {
    this.#child = child;
    this.cwd = cwd;
    this.file = state.sessionFile;
    this.model = formatModelSelection(state);
    child.listener = { onMessage: (message) => this.#handleMessage(message), onRequest: async () => ({ ok: false }) };
    this.exited = child.exited.then(async (reason) => {
      clearTimeout(this.#idleTimer);
      await launcher[Symbol.asyncDispose]();
      return this.#isClosing ? undefined : reason;
    });
  }

  async executeCommand(command: SessionCommand): Promise<void> {
    try {
      if (command.type === "abort") await this.#child.sendCommand("abort");
      else await this.#sendPrompt(command.text);
      await this.#refreshState();
    } catch (error) {
      throw error instanceof ChildUnavailableError ? new UserError(`Pi did not take that: ${error.message}`) : error;
    }
  }

  async close(): Promise<void> {
    this.#isClosing = true;
    await this.#child.shutDownGracefully(EXIT_GRACE_MS);
    await this.exited;
  }

  async #sendPrompt(message: string): Promise<void> {
    // A user extension, or a slash command in an earlier prompt, may have changed the model or the session file.
    const state = await this.#refreshState();
    if (formatModelSelection(state) !== this.model || state.sessionFile !== this.file) {
      await this.close();
      throw new UserError(`This Pi was held to ${this.model} and one session, but left them, so it has been closed.`);
    }
    await this.#child.sendCommand("prompt", { message, streamingBehavior: "steer" });
  }

  /** Queries Pi for its state, because its events and its prompt responses can arrive out of order. */
  async #refreshState(): Promise<PiSessionState> {
    const state = PiSessionState.parse(await this.#child.sendCommand("get_state"));
    this.isBusy = state.isStreaming;
    this.#idleTimer.refresh();
    return state;
  }

  #handleMessage(message: ChildMessage): void {
    if (message.type === "message_update") {
      this.isBusy = true;
      const { type, delta } = message.assistantMessageEvent;
      if (type === "text_delta") this.draft = (this.draft + delta).slice(-MAX_DRAFT_CHARS);
    }
    if (message.type === "message_end") this.draft = "";
    if (message.type === "agent_settled") this.#refreshState().catch(() => {});
  }
}

/**
 * Throws unless Pi selected exactly `model` and `thinking`. Pi matches model names fuzzily, accepts unknown ones, and
 * silently lowers an unsupported thinking level.
 */
async function verifyModelSelection(
  child: Child,
  model: string,
  thinking: string | undefined,
): Promise<PiSessionState> {
  const state = PiSessionState.parse(await child.sendCommand("get_state"));
  const availableModels = ModelCatalog.parse(await child.sendCommand("get_available_models")).models.map(
    formatModelName,
  );
  if (!availableModels.includes(model)) {
    throw new UserError(`Pi does not list ${model}. It has ${formatList(availableModels) || "none"}.`);
  }
  if (!state.model || formatModelName(state.model) !== model || (thinking && state.thinkingLevel !== thinking)) {
    const requested = thinking ? `${model} (thinking ${thinking})` : model;
    throw new UserError(
      `Pi was asked for ${requested}, but would use ${formatModelSelection(state)}. Ask for that, or another model.`,
    );
  }
  return state;
}

function formatModelSelection({ model, thinkingLevel }: PiSessionState): string {
  return `${model ? formatModelName(model) : "no model"} (thinking ${thinkingLevel})`;
}
