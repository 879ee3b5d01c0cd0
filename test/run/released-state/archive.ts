// Stores a fixture's repository and state directory as JSON, with placeholders for the paths that differ on each machine.
import { isUtf8 } from "node:buffer";
import { hash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join, relative } from "node:path";

export const ARCHIVE_PATH = join(import.meta.dirname, "0549c59.json");

/** The arguments of each command whose output is recorded. */
export const JSON_COMMANDS = {
  status: ["status", "--json"],
  report: ["report", "--json"],
  logs: ["logs", "--json"],
};

function getPlaceholders(fixture) {
  return { "<root>": fixture.root, "<digest>": hash("sha256", fixture.repo).slice(0, 8) };
}

/** Maps each path to its text, to `{ base64 }` for a binary file, or to null for a directory. */
export function readFiles(fixture) {
  const entries = [fixture.repo, fixture.stateDir]
    .flatMap((root) => readdirSync(root, { recursive: true, withFileTypes: true }))
    .filter((entry) => !entry.name.endsWith(".sample"));
  const files = entries.map((entry) => {
    const path = join(entry.parentPath, entry.name);
    const bytes = entry.isDirectory() ? undefined : readFileSync(path);
    const content = bytes && (isUtf8(bytes) ? bytes.toString() : { base64: bytes.toString("base64") });
    return [relative(fixture.root, path), content ?? null];
  });
  return Object.fromEntries(files);
}

export function serializeArchive(fixture, archive) {
  let text = JSON.stringify(archive, null, 2);
  for (const [placeholder, value] of Object.entries(getPlaceholders(fixture)))
    text = text.replaceAll(value, placeholder);
  return `${text}\n`;
}

/** Replaces the fixture's repository and state directory with the archived ones. Returns the recorded outputs. */
export function restoreArchive(fixture) {
  let text = readFileSync(ARCHIVE_PATH, "utf8");
  for (const [placeholder, value] of Object.entries(getPlaceholders(fixture)))
    text = text.replaceAll(placeholder, value);
  const { files, outputs } = JSON.parse(text);
  rmSync(fixture.repo, { recursive: true });
  for (const [path, content] of Object.entries(files)) {
    const absolutePath = join(fixture.root, path);
    if (content === null) mkdirSync(absolutePath, { recursive: true });
    else fixture.writeFile(absolutePath, content.base64 ? Buffer.from(content.base64, "base64") : content);
  }
  return outputs;
}

/** `logs --json` prints one value on each line, and the other commands print a single value. */
export function parseOutput(name, stdout) {
  return name === "logs" ? stdout.split("\n").map((line) => JSON.parse(line)) : JSON.parse(stdout);
}
