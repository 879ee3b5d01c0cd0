/** Loads the settings of one run. The precedence is: flags, the project's file, the user's file, defaults. */
import { dirname, join, resolve } from "node:path";
import { UserError } from "../system/errors.ts";
import { isJsonObject, readJsonFile } from "../system/json-file.ts";
import { expandHome, getAgentDirectory } from "../system/paths.ts";
import { type LAUNCHERS, SettingsFile } from "./schema.ts";
import { createUntrustedError, isProjectTrusted } from "./trust.ts";

export interface Settings {
  readonly jobs?: number;
  /** `true` selects the coder's model. A string is a provider/id. */
  readonly singleModel: boolean | string;
  /** "" means no check, and undefined means the detected test command. */
  readonly verify?: string;
  readonly setup?: string;
  readonly memoryBytes?: number;
  readonly cpus?: number;
  readonly stallMs: number;
  readonly attempts: number;
  readonly maxTimeMs?: number;
  readonly maxTokens?: number;
  readonly launcher: (typeof LAUNCHERS)[number];
  readonly slurm: { readonly partition?: string; readonly options: readonly string[] };
  readonly merge: boolean;
  /** Absolute paths. */
  readonly writable: readonly string[];
  readonly deadlines: Timeouts;
  readonly roles: Readonly<Record<string, RoleSettings>>;
  /** Keyed by provider name. */
  readonly servers: Readonly<Record<string, ServerOverrides>>;
  readonly isProjectTrusted: boolean;
  /** Whether the project's file, and not the user, set `singleModel`. */
  readonly isSingleModelFromProject: boolean;
}

export interface Timeouts {
  readonly replyMs: number;
  readonly commandMs: number;
  readonly checkMs: number;
  readonly attemptMs: number;
}

export interface RoleSettings {
  /** Undefined means the mode with the role's own name. */
  readonly modes: readonly string[] | undefined;
  /** Whether the project's file, and not the user, chose those modes. */
  readonly isFromProject: boolean;
  readonly tools: readonly string[] | undefined;
  /** Absolute paths, or sources such as `npm:name`. */
  readonly extensions: readonly string[];
}

export type ServerOverrides = Readonly<NonNullable<SettingsFile["servers"]>[string]>;

const MINUTE_MS = 60_000;

/** `flags` are commander's raw option values. Those that are not settings, such as `dryRun`, are ignored. */
export function loadSettings(checkout: string, flags: Readonly<Record<string, unknown>> = {}): Settings {
  const flagSettings = parseFlags(flags);
  const projectFile = join(checkout, ".pi", "swarm.json");
  const userSettings = readSettingsFile(join(getAgentDirectory(), "swarm.json"));
  const projectSettings = readSettingsFile(projectFile);
  const isTrusted = isProjectTrusted(checkout);
  const privilegedKeys = listPrivilegedKeys(projectSettings);
  if (!isTrusted && privilegedKeys.length > 0)
    throw createUntrustedError(`${projectFile} sets ${privilegedKeys.join(" and ")}`);

  const merged = mergeDeep(mergeDeep(userSettings, projectSettings), flagSettings);
  const roles = Object.entries(merged.roles ?? {}).map(([name, role]): [string, RoleSettings] => [
    name,
    {
      modes: role.mode === undefined ? undefined : [...new Set([role.mode].flat())],
      isFromProject: projectSettings.roles?.[name]?.mode !== undefined || userSettings.roles?.[name] === undefined,
      tools: role.tools,
      extensions: role.extensions ?? [],
    },
  ]);
  return {
    jobs: merged.jobs,
    singleModel: merged.singleModel ?? false,
    verify: merged.verify?.trim(),
    setup: merged.setup?.trim(),
    memoryBytes: merged.memory,
    cpus: merged.cpus,
    stallMs: merged.stall ?? 5 * MINUTE_MS,
    attempts: merged.attempts ?? 2,
    maxTimeMs: merged.maxTime,
    maxTokens: merged.maxTokens,
    launcher: merged.launcher ?? "auto",
    slurm: { partition: merged.slurm?.partition, options: merged.slurm?.options ?? [] },
    merge: merged.merge ?? false,
    // The lists are concatenated, because the user's list has the caches that every project needs.
    writable: [...new Set([userSettings, projectSettings, flagSettings].flatMap((layer) => layer.writable ?? []))],
    deadlines: {
      replyMs: merged.deadlines?.reply ?? 30 * MINUTE_MS,
      commandMs: merged.deadlines?.command ?? 30 * MINUTE_MS,
      checkMs: merged.deadlines?.check ?? 60 * MINUTE_MS,
      attemptMs: merged.deadlines?.attempt ?? 180 * MINUTE_MS,
    },
    roles: createNullPrototypeRecord(roles),
    servers: createNullPrototypeRecord(Object.entries(merged.servers ?? {})),
    isProjectTrusted: isTrusted,
    isSingleModelFromProject: flagSettings.singleModel === undefined && projectSettings.singleModel !== undefined,
  };
}

/** Converts a settings key such as `maxTime` to its flag, `--max-time`. */
export function formatFlagName(key: string): string {
  return `--${key.replace(/[A-Z]/g, "-$&").toLowerCase()}`;
}

function parseFlags(flags: Readonly<Record<string, unknown>>): SettingsFile {
  const settingEntries = Object.entries(flags).filter(
    ([key, value]) => key in SettingsFile.shape && value !== undefined,
  );
  const result = SettingsFile.safeParse(Object.fromEntries(settingEntries));
  if (result.success) return result.data;
  throw new UserError(
    result.error.issues.map(({ path, message }) => `${formatFlagName(String(path[0]))}: ${message}`).join("\n"),
  );
}

/** Resolves relative paths against the directory of `file`, as Pi does for its settings. */
function readSettingsFile(file: string): SettingsFile {
  const content = readJsonFile(file, SettingsFile);
  const resolvePath = (path: string): string => resolve(dirname(file), expandHome(path));
  content.writable &&= content.writable.map(resolvePath);
  for (const role of Object.values(content.roles ?? {})) {
    role.extensions &&= role.extensions.map((source) => (/^[a-z]+:/.test(source) ? source : resolvePath(source)));
  }
  return content;
}

/** Returns the keys in use that grant access outside a child's sandbox. */
function listPrivilegedKeys({ writable, slurm, roles = {} }: SettingsFile): string[] {
  const keys: string[] = [];
  if (writable?.length) keys.push("writable");
  if (slurm?.options?.length) keys.push("slurm.options");
  for (const [name, role] of Object.entries(roles)) {
    if (role.extensions?.length) keys.push(`roles.${name}.extensions`);
  }
  return keys;
}

/** Objects merge key by key. Anything else, a list included, is replaced. */
function mergeDeep<T>(base: T, override: T): T {
  if (!isJsonObject(base) || !isJsonObject(override)) return override ?? base;
  return {
    ...base,
    ...Object.fromEntries(Object.keys(override).map((key) => [key, mergeDeep(base[key], override[key])])),
  };
}

/** Without a prototype, the lookup of a key such as "constructor" returns undefined. */
function createNullPrototypeRecord<T>(entries: [string, T][]): Record<string, T> {
  const record: Record<string, T> = Object.create(null);
  for (const [key, value] of entries) record[key] = value;
  return record;
}
