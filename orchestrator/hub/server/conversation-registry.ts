/** All Pi conversations on the machine: registered Pi processes, headless sessions and stored session files. */

import { setTimeout as sleep } from "node:timers/promises";
import PQueue from "p-queue";
import { UserError } from "../../system/errors.ts";
import { abbreviateHome } from "../../system/paths.ts";
import { sanitizeText, toSingleLine } from "../../system/text.ts";
import {
  type ConversationHeader,
  type ConversationRow,
  RECONNECT_DELAY_MS,
  type SessionCommand,
} from "../protocol/messages.ts";
import { computeFileId } from "./file-cache.ts";
import type { HeadlessSession, HeadlessSessionOptions } from "./headless-session.ts";
import { DEFAULT_CONVERSATION_TITLE, readLastModel, SessionHistory } from "./session-history.ts";

/** A Pi process that has a session file open. */
export interface LiveSession {
  readonly file: string;
  readonly cwd: string;
  readonly model?: string;
  readonly isBusy: boolean;
  readonly draft: string;
  readonly dialog?: string;
  executeCommand(command: SessionCommand): Promise<void>;
}

const MAX_HEADLESS_SESSIONS = 8;

export class ConversationRegistry {
  readonly #history = new SessionHistory();
  /** Keyed by connection. */
  readonly #registeredSessions = new Map<object, LiveSession>();
  readonly #headlessSessions = new Set<HeadlessSession>();
  /** Why each headless Pi process exited unexpectedly, keyed by session file. */
  readonly #exitReasons = new Map<string, string>();
  /** Serializes starts, so that concurrent prompts cannot open the same session file twice. */
  readonly #startQueue = new PQueue({ concurrency: 1 });
  /** Until this time, a session that appears closed may be open in a Pi process that has not reconnected yet. */
  readonly #allRegisteredAtMs = performance.now() + 2 * RECONNECT_DELAY_MS;

  registerSession(connection: object, session: LiveSession | undefined): void {
    if (session) this.#registeredSessions.set(connection, session);
    else this.#registeredSessions.delete(connection);
    // A session file must have one writer, and an interactive Pi process takes precedence over a headless one.
    for (const headlessSession of this.#headlessSessions) {
      if (headlessSession.file === session?.file) headlessSession.close().catch(console.error);
    }
  }

  /** Returns live conversations first. Each group is sorted by modification time, most recent first. */
  list(): ConversationRow[] {
    const liveRows = new Map(this.#listLiveSessions().map(({ file }) => [file, this.#buildRow(file)]));
    const storedRows = this.#history
      .list()
      .flatMap(({ file, row }) => (liveRows.has(file) || row.title === DEFAULT_CONVERSATION_TITLE ? [] : row));
    return [[...liveRows.values()], storedRows].flatMap((rows) => rows.sort((a, b) => b.changedAt - a.changedAt));
  }

  resolveSessionFile(id: string): string {
    const file =
      this.#listLiveSessions().find((session) => computeFileId(session.file) === id)?.file ??
      this.#history.list().find(({ row }) => row.id === id)?.file;
    if (file === undefined) {
      throw new UserError(`There is no conversation ${toSingleLine(id)}. It may have been deleted.`);
    }
    return file;
  }

  getHeader(file: string): ConversationHeader {
    const session = this.#findLiveSession(file);
    const exitReason = session ? undefined : this.#exitReasons.get(file);
    const dialogNotice =
      session?.dialog && `Pi waits for an answer at its terminal: ${toSingleLine(session.dialog, 200)}`;
    return {
      ...this.#buildRow(file),
      model: session?.model,
      isHeadless: this.#headlessSessions.has(session as HeadlessSession),
      draft: sanitizeText(session?.draft ?? ""),
      notice: dialogNotice || (exitReason && `Its Pi ended: ${exitReason}`),
    };
  }

  isBusy(id: string): boolean {
    return this.#listLiveSessions().some(({ file, isBusy }) => isBusy && computeFileId(file) === id);
  }

  async spawnSession(options: HeadlessSessionOptions): Promise<ConversationHeader> {
    const session = await this.#startQueue.add(() => this.#startHeadlessSession(options));
    return this.getHeader(session.file);
  }

  /** Resumes the conversation in a headless session if no Pi process has it open. */
  async sendPrompt(id: string, text: string): Promise<string> {
    const file = this.resolveSessionFile(id);
    const session = this.#findLiveSession(file) ?? (await this.#startQueue.add(() => this.#resumeSession(file)));
    const { isBusy } = session;
    await session.executeCommand({ type: "prompt", text });
    return isBusy ? "Pi will read that before its next request." : "Sent.";
  }

  async abort(id: string): Promise<string> {
    const session = this.#findLiveSession(this.resolveSessionFile(id));
    if (!session?.isBusy) throw new UserError("Pi is not working on anything there.");
    await session.executeCommand({ type: "abort" });
    return "Interrupted.";
  }

  async close(id: string): Promise<string> {
    const file = this.resolveSessionFile(id);
    await this.#headlessSessions
      .values()
      .find((session) => session.file === file)
      ?.close();
    if (this.#findLiveSession(file)) throw new UserError("The hub did not start that Pi. Quit it at its terminal.");
    return "Closed. The conversation is kept.";
  }

  async closeAll(): Promise<void> {
    this.#startQueue.pause();
    await this.#startQueue.onPendingZero();
    await Promise.all([...this.#headlessSessions].map((session) => session.close()));
  }

  async #resumeSession(file: string): Promise<LiveSession> {
    await sleep(Math.max(0, this.#allRegisteredAtMs - performance.now()));
    const liveSession = this.#findLiveSession(file);
    if (liveSession) return liveSession;
    // Pass the model explicitly. If it is unavailable, Pi would otherwise use its default, which may be a remote model.
    const cwd = this.#history.get(file)?.cwd;
    const model = readLastModel(file);
    if (cwd === undefined || model === undefined) throw new UserError(`${file} names no model. Resume it in Pi.`);
    return this.#startHeadlessSession({ cwd, file, model });
  }

  async #startHeadlessSession(options: HeadlessSessionOptions): Promise<HeadlessSession> {
    if (this.#headlessSessions.size >= MAX_HEADLESS_SESSIONS) {
      throw new UserError(`The hub already runs ${MAX_HEADLESS_SESSIONS} Pi processes. Close one first.`);
    }
    // Imported lazily, because most hubs never start a headless session.
    const headlessModule = await import("./headless-session.ts");
    const session = await headlessModule.HeadlessSession.start(options);
    this.#headlessSessions.add(session);
    this.#exitReasons.delete(session.file);
    void session.exited.then((reason) => {
      this.#headlessSessions.delete(session);
      if (reason !== undefined) this.#exitReasons.set(session.file, reason);
    });
    return session;
  }

  #listLiveSessions(): LiveSession[] {
    return [...this.#headlessSessions, ...this.#registeredSessions.values()];
  }

  #findLiveSession(file: string): LiveSession | undefined {
    return this.#listLiveSessions().find((session) => session.file === file);
  }

  /** Pi creates the session file only after the first message, so `storedRow` may be undefined. */
  #buildRow(file: string): ConversationRow {
    const session = this.#findLiveSession(file);
    const storedRow = this.#history.get(file)?.row;
    return {
      id: computeFileId(file),
      title: storedRow?.title ?? DEFAULT_CONVERSATION_TITLE,
      folder: storedRow?.folder ?? abbreviateHome(session?.cwd ?? ""),
      status: session === undefined ? "closed" : session.isBusy ? "working" : "idle",
      changedAt: storedRow?.changedAt ?? 0,
    };
  }
}
