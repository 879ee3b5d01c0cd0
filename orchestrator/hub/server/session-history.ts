/**
 * Lists stored conversations from Pi's session files. Only the head and tail of each file are read, to bound the cost.
 */

import { closeSync, openSync, readSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import * as z from "zod";
import { readJsonFile } from "../../system/json-file.ts";
import { parseJson, readCompleteLines } from "../../system/lines.ts";
import { abbreviateHome, expandHome, getAgentDirectory } from "../../system/paths.ts";
import { findPiSessionFiles } from "../../system/pi-session-files.ts";
import { toSingleLine } from "../../system/text.ts";
import type { ConversationRow } from "../protocol/messages.ts";
import { computeFileId, FileCache } from "./file-cache.ts";

export interface StoredSession {
  readonly file: string;
  readonly cwd: string;
  readonly row: ConversationRow;
}

export const DEFAULT_CONVERSATION_TITLE = "New conversation";

/** The first user message follows the system prompt and the tool definitions, which may be long. */
const HEAD_BYTES = 192 * 1024;
const TAIL_BYTES = 32 * 1024;
const MAX_TITLE_CHARS = 100;
/** Quotes inside JSON strings are escaped, so these markers cannot match message content. */
const USER_MESSAGE_MARKER = '"message":{"role":"user"';
const SESSION_INFO_MARKER = '{"type":"session_info"';

const PiSettings = z.object({ sessionDir: z.string().optional() });
const SessionFileHeader = z.object({ type: z.literal("session"), cwd: z.string() });
const ModelLine = z.union([
  z.object({ provider: z.string(), modelId: z.string() }),
  z.object({ message: z.object({ provider: z.string(), model: z.string() }) }),
]);

export class SessionHistory {
  readonly #buffer = Buffer.alloc(HEAD_BYTES + TAIL_BYTES);
  readonly #cache = new FileCache((file, changedAt, sizeBytes) => this.#readSession(file, changedAt, sizeBytes));
  /** Files of sessions that have been live, which may be outside the known session directories. */
  readonly #seenFiles = new Set<string>();

  list(): StoredSession[] {
    const configuredDirectories = [
      process.env.PI_CODING_AGENT_SESSION_DIR,
      readJsonFile(join(getAgentDirectory(), "settings.json"), PiSettings).sessionDir,
    ];
    const directories = configuredDirectories.map((directory = "") => expandHome(directory)).filter(isAbsolute);
    return [...new Set([...findPiSessionFiles(directories), ...this.#seenFiles])].flatMap(
      (file) => this.#cache.get(file) ?? [],
    );
  }

  get(file: string): StoredSession | undefined {
    this.#seenFiles.add(file);
    return this.#cache.get(file);
  }

  #readSession(file: string, changedAt: number, sizeBytes: number): StoredSession | undefined {
    const descriptor = openSync(file, "r");
    let length: number;
    try {
      length = readSync(descriptor, this.#buffer, 0, HEAD_BYTES, 0);
      length += readSync(descriptor, this.#buffer, length, TAIL_BYTES, Math.max(length, sizeBytes - TAIL_BYTES));
    } finally {
      closeSync(descriptor);
    }
    const headAndTail = this.#buffer.subarray(0, length);
    const cwd = SessionFileHeader.safeParse(JSON.parse(headAndTail.toString("utf8", 0, headAndTail.indexOf("\n")))).data
      ?.cwd;
    if (cwd === undefined) return undefined;
    const title =
      extractJsonString(headAndTail, headAndTail.lastIndexOf(SESSION_INFO_MARKER), "name") ||
      extractJsonString(headAndTail, headAndTail.indexOf(USER_MESSAGE_MARKER), "text|content");
    const row: ConversationRow = {
      id: computeFileId(file),
      title: toSingleLine(title, MAX_TITLE_CHARS) || DEFAULT_CONVERSATION_TITLE,
      folder: abbreviateHome(cwd),
      status: "closed",
      changedAt,
    };
    return { file, cwd, row };
  }
}

/** Returns the last model of the session in `file`, as `provider/id`. */
export function readLastModel(file: string): string | undefined {
  const lines = readCompleteLines(file);
  const line =
    lines.findLast((candidate) => candidate.startsWith('{"type":"model_change"')) ??
    lines.findLast((candidate) => candidate.includes('"message":{"role":"assistant"'));
  const { data } = ModelLine.safeParse(parseJson(line ?? ""));
  if (data === undefined) return undefined;
  return "message" in data ? `${data.message.provider}/${data.message.model}` : `${data.provider}/${data.modelId}`;
}

/**
 * Returns a prefix of the first string value after `offset` whose key matches `keyPattern`. The line may be very long
 * or truncated, so it is not parsed as a whole.
 */
function extractJsonString(bytes: Buffer, offset: number, keyPattern: string): string {
  const line = offset < 0 ? "" : bytes.toString("utf8", offset, offset + 1000).split("\n")[0];
  const pattern = new RegExp(String.raw`"(?:${keyPattern})":"((?:[^"\\\p{Cc}]|\\["\\/bfnrt]|\\u[\da-f]{4})*)`, "u");
  return JSON.parse(`"${pattern.exec(line ?? "")?.[1] ?? ""}"`);
}
