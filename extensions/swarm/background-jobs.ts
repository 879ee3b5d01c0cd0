/** Tracks the background jobs of one Pi session. Shows a widget for each, and aborts all when the session ends. */
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { getErrorMessage } from "../../orchestrator/system/errors.ts";
import { sanitizeText, toSingleLine } from "../../orchestrator/system/text.ts";
import { showMessage } from "../shared/slash-commands.ts";

export const MESSAGE_TYPE = "swarm";

export interface JobContext {
  /** Aborted when the user stops the job or the session ends. */
  readonly signal: AbortSignal;
  /** Sets the widget's content. The first line is the heading, and the others are indented. */
  showStatus(lines: readonly string[]): void;
}

interface Job {
  readonly abortController: AbortController;
  statusLines: string[];
  /** Resolves when the job has finished. Never rejects. */
  settled: Promise<unknown>;
}

/** Prefix of the job keys of standalone runs. RPC clients receive it as part of `widgetKey`. */
const STANDALONE_RUN_KEY_PREFIX = "errand ";
/** Pi truncates a widget at 10 lines. */
const MAX_WIDGET_LINES = 8;
const MAX_LINE_CHARS = 120;

export class BackgroundJobs {
  readonly #pi: ExtensionAPI;
  readonly #closeController = new AbortController();
  readonly #jobs = new Map<string, Job>();
  #standaloneRunCount = 0;

  constructor(pi: ExtensionAPI) {
    this.#pi = pi;
  }

  /** True after the session has ended. Any use of its ExtensionContext then throws. */
  get isClosed(): boolean {
    return this.#closeController.signal.aborted;
  }

  /** The status lines of each running plan or subagent call. */
  get standaloneRunStatuses(): string[][] {
    return [...this.#jobs].flatMap(([key, { statusLines }]) => (isStandaloneRunKey(key) ? [statusLines] : []));
  }

  hasJob(key: string): boolean {
    return this.#jobs.has(key);
  }

  /** Starts a plan or a subagent call. It is owned by this session, and `/swarm stop` aborts it. */
  startStandaloneRun<Result>(ctx: ExtensionContext, execute: (job: JobContext) => Promise<Result>): Promise<Result> {
    this.#standaloneRunCount++;
    return this.runJob(`${STANDALONE_RUN_KEY_PREFIX}${this.#standaloneRunCount}`, ctx, execute);
  }

  runJob<Result>(key: string, ctx: ExtensionContext, execute: (job: JobContext) => Promise<Result>): Promise<Result> {
    const job: Job = { abortController: new AbortController(), statusLines: [], settled: Promise.resolve() };
    const setWidget = (lines: string[] | undefined): void => {
      if (!this.isClosed && ctx.hasUI) ctx.ui.setWidget(`swarm ${key}`, lines);
    };
    const showStatus = (allLines: readonly string[]): void => {
      const lines = allLines
        .slice(0, MAX_WIDGET_LINES)
        .map((line, index) => (index ? "  " : "") + toSingleLine(line, MAX_LINE_CHARS));
      if (allLines.length > lines.length) lines.push(`  and ${allLines.length - lines.length} more`);
      if (lines.join() !== job.statusLines.join()) setWidget(lines);
      job.statusLines = lines;
    };
    this.#jobs.set(key, job);
    const result = execute({
      signal: AbortSignal.any([job.abortController.signal, this.#closeController.signal]),
      showStatus,
    }).finally(() => {
      this.#jobs.delete(key);
      setWidget(undefined);
    });
    job.settled = result.catch(() => {});
    return result;
  }

  /** Appends a message to the conversation. With `shouldTriggerTurn`, the model responds once the agent is idle. */
  postMessage(text: string, shouldTriggerTurn: boolean): void {
    if (this.isClosed) return;
    const message = { customType: MESSAGE_TYPE, content: sanitizeText(text), display: true };
    this.#pi.sendMessage(
      message,
      shouldTriggerTurn ? { triggerTurn: true, deliverAs: "followUp" } : { triggerTurn: false },
    );
  }

  /** Shows the error of a job that no caller awaits. An unhandled rejection would terminate Pi. */
  reportError(ctx: ExtensionContext, error: unknown): void {
    if (!this.isClosed) showMessage(ctx, getErrorMessage(error), "error");
  }

  /** Aborts all standalone runs, waits for them to settle, and returns their count. */
  async stopStandaloneRuns(): Promise<number> {
    const standaloneRuns = [...this.#jobs].flatMap(([key, job]) => (isStandaloneRunKey(key) ? job : []));
    for (const { abortController } of standaloneRuns) abortController.abort();
    await Promise.all(standaloneRuns.map(({ settled }) => settled));
    return standaloneRuns.length;
  }

  /** Aborts all jobs. The run of an epic is a detached process and continues; only its widget is removed. */
  async close(): Promise<void> {
    this.#closeController.abort();
    await this.stopStandaloneRuns();
  }
}

function isStandaloneRunKey(key: string): boolean {
  return key.startsWith(STANDALONE_RUN_KEY_PREFIX);
}
