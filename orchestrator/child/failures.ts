/** Classifies failed requests, and verifies the model name of a reply. */
import type { Route } from "../models/roles.ts";

export type RequestFailure =
  /** The server is unreachable, overloaded or loading. */
  | "unavailable"
  /** A 5xx status or a broken connection. The cause is either the server or this one request. */
  | "server error"
  /** The server could not parse the model's tool call. */
  | "unparsable call"
  /** The server or the chat template does not support tools. */
  | "tools unsupported"
  /** Concurrent requests filled a shared context pool. */
  | "shared overflow"
  /** The prompt fits the context window, but not together with the output limit. */
  | "output limit"
  | "overflow"
  /** The API key is missing or was rejected, so every todo would fail. */
  | "unauthorized"
  /** A wrong URL or model name before the first reply, and a transient fault after it. */
  | "not found"
  /** Pi could not write its session. */
  | "disk full"
  | "other";

const HTTP_STATUS_PREFIX = /^(?:[^\d(]{0,40}\()?([45]\d\d)\b\)?:?\s*/;
/** Matches the position in an error message at which quoted model output starts. */
const QUOTED_OUTPUT = /\braw ?=|\bat pos \d+|\boutput: |[{<\n]/;
const MAX_DESCRIPTION_CHARS = 300;

/** Matched in order against the server's error description, without any quoted model output. */
const FAILURE_PATTERNS: readonly (readonly [RequestFailure, RegExp])[] = [
  ["disk full", /^(ENOSPC|EDQUOT)\b/],
  [
    "unparsable call",
    /(error parsing|failed to parse|invalid|malformed) (tool|function).call|failed to parse input|does not match the expected|^XML syntax error/i,
  ],
  ["tools unsupported", /does not support tools|requires --jinja|enable-auto-tool-choice/i],
  ["shared overflow", /context size has been exceeded|failed to find (a memory slot|free space)|kv cache is full/i],
  [
    "output limit",
    /'max_(completion_)?tokens'.* is too large|\d+ (tokens )?(in|for) the completion|requested \d+ output tokens/i,
  ],
  ["overflow", /context[_ ](size|length|window)|prompt (is )?too long|too many tokens|maximum allowed length/i],
  ["unavailable", /^loading model|^connection error|ECONNREFUSED|E(HOST|NET)UNREACH|ENOTFOUND|EAI_AGAIN/i],
];
/** For errors without a status: those inside a stream, and those that Pi raises itself. */
const STATUSLESS_FAILURE_PATTERNS: readonly (readonly [RequestFailure, RegExp])[] = [
  ["unavailable", /overloaded|rate limit/i],
  ["unauthorized", /api key/i],
  [
    "server error",
    /terminated|fetch failed|socket|ECONNRESET|other side closed|timed out|stream ended|runner|compute error/i,
  ],
];

/** `errorMessage` has Pi's format: the HTTP status, if any, followed by the server's message or its JSON body. */
export function classifyFailure(errorMessage: string): RequestFailure {
  const status = Number(HTTP_STATUS_PREFIX.exec(errorMessage)?.[1]);
  if (status === 401 || status === 402 || status === 403) return "unauthorized";
  if (status === 429 || status === 529) return "unavailable";
  const body = errorMessage.replace(HTTP_STATUS_PREFIX, "");
  const message = body.startsWith("{") ? (/"(?:message|error)": ?"((?:[^"\\]|\\.)*)/.exec(body)?.[1] ?? "") : body;
  const description = (message.split(QUOTED_OUTPUT)[0] ?? "").slice(0, MAX_DESCRIPTION_CHARS);
  const patterns = status ? FAILURE_PATTERNS : [...FAILURE_PATTERNS, ...STATUSLESS_FAILURE_PATTERNS];
  const matchedFailure = patterns.find(([, pattern]) => pattern.test(description))?.[0];
  if (matchedFailure) return matchedFailure;
  if (status === 413) return "overflow";
  if (status === 404 || (status === 400 && /^model .*not found|^invalid model/i.test(description))) return "not found";
  return status >= 500 ? "server error" : "other";
}

/** These servers report a file name or an alias as the model, and cannot forward a request to another server. */
const RENAMING_SERVERS: readonly Route["capabilities"]["kind"][] = ["llama.cpp", "llama-swap", "lm studio"];
const firstResponseModels = new WeakMap<Route["model"], string>();

/** Whether a reply came from the requested model, and not from a proxy's fallback. */
export function isExpectedModel({ model, capabilities }: Route, responseModel: string = model.id): boolean {
  if (
    [model.id, ...capabilities.equivalentIds].some((id) => normalizeModelName(id) === normalizeModelName(responseModel))
  )
    return true;
  if (!RENAMING_SERVERS.includes(capabilities.kind)) return false;
  return firstResponseModels.getOrInsert(model, responseModel) === responseModel;
}

/** Removes the directory, file type, tag, quantization or date that servers add to a name. */
function normalizeModelName(name: string): string {
  return name
    .toLowerCase()
    .replace(/^.*\//, "")
    .replace(/\.gguf$/, "")
    .replace(/([:-]latest|[-.:@]i?q\d\w*|-\d{4}-?\d\d-?\d\d)$/, "");
}
