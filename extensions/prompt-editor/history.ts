/** Reads the user's prompts from earlier sessions in the same directory. The number of bytes read is bounded. */

import { open, readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import type { ExtensionContext, FileEntry } from "@earendil-works/pi-coding-agent";
import { parseJson } from "../../orchestrator/system/lines.ts";
import { sanitizeText } from "../../orchestrator/system/text.ts";
import { getMessageText } from "../shared/session-branch.ts";

const MAX_PROMPTS = 30;
const MAX_SESSIONS = 40;
const HEADER_BYTES = 8 * 1024;
const TAIL_BYTES = 1024 * 1024;

/** Returns the prompts of earlier sessions, then of this one, oldest first. Unreadable files are skipped. */
export async function readPromptHistory(
  sessionManager: ExtensionContext["sessionManager"],
  cwd: string,
): Promise<string[]> {
  const earlierPrompts = new Set<string>();
  const files = await listSessionFilesNewestFirst(sessionManager.getSessionDir()).catch(() => []);
  for (const file of files.filter((path) => path !== sessionManager.getSessionFile()).slice(0, MAX_SESSIONS)) {
    for (const prompt of (await readSessionPrompts(file, cwd).catch(() => [])).reverse()) earlierPrompts.add(prompt);
    if (earlierPrompts.size >= MAX_PROMPTS) break;
  }
  return [...[...earlierPrompts].slice(0, MAX_PROMPTS).reverse(), ...sessionManager.getBranch().flatMap(extractPrompt)];
}

async function listSessionFilesNewestFirst(directory: string): Promise<string[]> {
  const files = (await readdir(directory))
    .filter((name) => name.endsWith(".jsonl"))
    .map((name) => join(directory, name));
  const filesWithTimes = await Promise.all(
    files.map(async (file) => ({ file, modifiedMs: (await stat(file)).mtimeMs })),
  );
  return filesWithTimes.sort((a, b) => b.modifiedMs - a.modifiedMs).map(({ file }) => file);
}

async function readSessionPrompts(file: string, cwd: string): Promise<string[]> {
  const handle = await open(file);
  const readLines = async (position: number, byteCount: number): Promise<string[]> => {
    const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(byteCount), { position });
    return buffer.toString("utf8", 0, bytesRead).split("\n");
  };
  try {
    // With the `sessionDir` setting, the sessions of all projects are in one directory.
    const [header = ""] = await readLines(0, HEADER_BYTES);
    if (JSON.parse(header).cwd !== cwd) return [];
    const lines = await readLines(Math.max(0, (await handle.stat()).size - TAIL_BYTES), TAIL_BYTES);
    // The first line of the tail may be partial, and a crash may have truncated the last line.
    const promptLines = lines.filter((line) => line.includes('"role":"user"'));
    return promptLines.flatMap((line) => extractPrompt(parseJson(line) as FileEntry | undefined));
  } finally {
    await handle.close();
  }
}

function extractPrompt(entry: FileEntry | undefined): string[] {
  if (entry?.type !== "message" || entry.message.role !== "user") return [];
  const text = sanitizeText(getMessageText(entry.message)).trim();
  return text === "" ? [] : [text];
}
