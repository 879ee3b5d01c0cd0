/** The interface that the probe requires for each kind of server, and the parts that the adapters share. */
import { formatList } from "../../system/text.ts";
import type { ServerCapabilities, ServerKind } from "../model.ts";
import type { Endpoint } from "./endpoint.ts";

export const PROBE_MESSAGES = [{ role: "user", content: "Hi" }];

/** Resolves to undefined when the server is of another kind. It must not make the server load anything. */
export type ServerAdapter = (endpoint: Endpoint) => Promise<DetectedServer | undefined>;

export interface DetectedServer {
  readonly kind: ServerKind;
  readonly models: readonly AvailableModel[];
  /** Returns what the server reports for one model. Omitted fields get conservative defaults. */
  fetchCapabilities(id: string): Promise<Partial<Omit<ServerCapabilities, "kind">>>;
  /** Whether the server forwards requests for this model to another host. */
  isRelayed?(id: string): boolean;
  /** Returns the request that loads a model. Absent if the server loads its models at startup. */
  buildLoadRequest?(id: string): ServerRequest;
}

interface ServerRequest {
  readonly path: string;
  readonly body?: object;
}

interface AvailableModel {
  readonly id: string;
  readonly sizeBytes?: number;
}

/** Returns the `unavailableReason` for a server that serves only the models that it lists. */
export function checkModelListed(id: string, listedIds: readonly string[]): string | undefined {
  if (listedIds.includes(id)) return undefined;
  return `it does not serve ${id}, only ${formatList(listedIds) || "an empty list"}`;
}

export function buildOneTokenRequest(id: string): ServerRequest {
  return { path: "/v1/chat/completions", body: { model: id, messages: PROBE_MESSAGES, max_tokens: 1 } };
}
