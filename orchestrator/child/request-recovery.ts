/** Recovers from a failed request: updates the server state or the request policy, and selects the kind of retry. */
import type { InferenceSession, Lease } from "../inference/interface.ts";
import { formatModelName } from "../models/model.ts";
import { canGenerate } from "../models/probe/activity.ts";
import { fetchServerHealth } from "../models/probe/index.ts";
import { UserError } from "../system/errors.ts";
import { toSingleLine } from "../system/text.ts";
import { classifyFailure } from "./failures.ts";
import type { ModelProfiles } from "./model-profiles.ts";
import type { RequestPolicy } from "./request-policy.ts";

export interface FailedRequest {
  readonly message: string;
  readonly lease: Lease | undefined;
}

export interface RecoveryContext {
  readonly inferenceSession: InferenceSession;
  readonly profiles: ModelProfiles;
  readonly policy: RequestPolicy;
  readonly promptTokens: number;
  /** Whether the request had `tool_choice: "required"`. */
  readonly wasToolCallForced: boolean;
  /** Whether the conversation may switch to the text protocol. */
  readonly canUseText: boolean;
  /** Whether the server has completed any request since this conversation's previous error. */
  readonly hasServerRepliedSinceLastError: boolean;
  readonly signal: AbortSignal;
}

export type RecoveryAction =
  /** Retry without counting it: the server was at fault, or the next request has different settings. */
  | { readonly kind: "continue" }
  /** Send a correction prompt for a malformed tool call. */
  | { readonly kind: "correct" }
  /** Retry, and count it against the limit for this kind. */
  | { readonly kind: "error" | "overflow"; readonly reason: string };

const UNCOUNTED_RETRY: RecoveryAction = { kind: "continue" };

/** Throws a UserError if the failure would recur for every todo. */
export async function recoverFromError(
  { message, lease }: FailedRequest,
  context: RecoveryContext,
): Promise<RecoveryAction> {
  const { inferenceSession, profiles, policy } = context;
  const observations = profiles.getObservations(inferenceSession.route);
  const summary = toSingleLine(message, 300);
  const reason = `the request failed: ${summary}`;
  const fatalError = new UserError(
    `The server refused ${formatModelName(inferenceSession.route.model)}: ${summary}. Run \`pi-swarm doctor\` for the fix.`,
  );
  const failure = classifyFailure(message);
  switch (failure) {
    case "disk full":
      throw new UserError(`${summary}. Free some disk space.`);
    case "unauthorized":
      throw fatalError;
    case "tools unsupported":
      if (!context.canUseText || inferenceSession.route.capabilities.kind === "remote") throw fatalError;
      await profiles.setProtocol(inferenceSession.route, "text");
      return UNCOUNTED_RETRY;
    case "unparsable call":
      return { kind: "correct" };
    case "unavailable":
      inferenceSession.reportOutage();
      return UNCOUNTED_RETRY;
    case "shared overflow":
    case "output limit":
    case "overflow":
      if (failure === "shared overflow" && lease?.reduceConcurrency()) return UNCOUNTED_RETRY;
      if (failure === "output limit" && policy.reduceOutputLimit()) return UNCOUNTED_RETRY;
      inferenceSession.reportOverflow(context.promptTokens);
      return { kind: "overflow", reason };
    case "not found":
    case "server error":
      if (failure === "not found" && observations.replyCount === 0) throw fatalError;
      return (await isServerAtFault(context, message)) ? UNCOUNTED_RETRY : { kind: "error", reason };
    case "other":
      observations.rejectsToolChoice ||= context.wasToolCallForced;
      return (await detectOutage(inferenceSession)) ? UNCOUNTED_RETRY : { kind: "error", reason };
  }
}

/** Reports an outage if the server's health check fails, and returns whether it did. */
export async function detectOutage(inferenceSession: InferenceSession): Promise<boolean> {
  if ((await fetchServerHealth(inferenceSession.route.model)) === "up") return false;
  inferenceSession.reportOutage();
  return true;
}

/**
 * A server whose model runner has crashed still passes its health check, and a single request can fail on a healthy
 * server. A one-token probe distinguishes the two cases. A remote server is not probed: its gateway errors count as
 * outages unless it completes other requests.
 */
async function isServerAtFault(
  { inferenceSession, hasServerRepliedSinceLastError, signal }: RecoveryContext,
  message: string,
): Promise<boolean> {
  if (await detectOutage(inferenceSession)) return true;
  let isAtFault = !hasServerRepliedSinceLastError && !/^(\D*\()?(404|500)\b/.test(message);
  if (inferenceSession.route.capabilities.kind !== "remote") {
    const lease = await inferenceSession.acquireLease(signal);
    if (lease === undefined) return true;
    isAtFault = !(await canGenerate(inferenceSession.route.model, signal).finally(() => lease.release()));
  }
  if (isAtFault) inferenceSession.reportOutage();
  return isAtFault;
}
