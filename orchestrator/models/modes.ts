/** The modes file: named choices of model and thinking level, shared by the prompt editor and the roles. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { readJsonFile, updateJsonFile } from "../system/json-file.ts";
import { getAgentDirectory } from "../system/paths.ts";
import { THINKING_LEVELS, type ThinkingLevel } from "./model.ts";

/** An omitted field means "unchanged". */
export interface Mode {
  provider?: string;
  modelId?: string;
  thinkingLevel?: ThinkingLevel;
  /** A token of Pi's theme. */
  color?: string;
}

export interface Modes {
  readonly file: string;
  /** Whether the file is the project's, which replaces the user's entirely. */
  readonly isFromProject: boolean;
  /** In the file's order. Empty when there is no file. */
  readonly modes: ReadonlyMap<string, Mode>;
}

const ModeEntry = z.looseObject({
  provider: z.string().optional(),
  modelId: z.string().optional(),
  thinkingLevel: z.enum(THINKING_LEVELS).optional(),
  color: z.string().optional(),
});

const FORMAT_ERROR_MESSAGE =
  'expected "modes": { "<name>": { "provider", "modelId" } }. If another extension owns this file, move it.';

/** Other extensions use this file name for other formats. Such a file must not parse as an empty list of modes. */
const ModesFile = z
  .looseObject({ modes: z.record(z.string(), ModeEntry, FORMAT_ERROR_MESSAGE).optional() })
  .refine(
    (file) => file.modes !== undefined || Object.keys(file).every((key) => ["version", "currentMode"].includes(key)),
    FORMAT_ERROR_MESSAGE,
  );

/** Returns the project's file in `directory` if it exists, and otherwise the user's file. */
function resolveModesFile(directory?: string): string {
  const projectFile = directory === undefined ? undefined : join(directory, ".pi", "modes.json");
  return projectFile !== undefined && existsSync(projectFile) ? projectFile : join(getAgentDirectory(), "modes.json");
}

/** Throws a UserError that names the invalid field if the file is malformed. */
export function readModes(directory?: string): Modes {
  const file = resolveModesFile(directory);
  const { modes = {} } = readJsonFile(file, ModesFile);
  return { file, isFromProject: file !== resolveModesFile(), modes: new Map(Object.entries(modes)) };
}

/**
 * Rereads the file under a lock and calls `mutate` on its modes. The map's order becomes the file's order.
 * Each mode includes its unknown keys: mutate or copy it to preserve them. Throws, without writing, for a malformed file.
 */
export async function updateModes(
  directory: string | undefined,
  mutate: (modes: Map<string, Mode>) => void,
): Promise<Modes> {
  await updateJsonFile(resolveModesFile(directory), ModesFile, (content) => {
    const modes = new Map<string, Mode>(Object.entries(content.modes ?? {}));
    mutate(modes);
    if (content.modes === undefined) {
      if (content.version === undefined) content.version = 1;
      if (content.currentMode === undefined) content.currentMode = "default";
    }
    content.modes = Object.fromEntries([...modes].map(([name, mode]) => [name, { ...mode }]));
  });
  return readModes(directory);
}
