/** Sends requests from a child to the orchestrator. */
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { CHILD_REQUEST_PREFIX, type ChildRequest, type ChildResponse, INTERRUPTED_RESPONSE } from "../protocol.ts";

/** Returns `INTERRUPTED_RESPONSE` if the dialog is cancelled. */
export async function sendChildRequest(ctx: ExtensionContext, request: ChildRequest): Promise<ChildResponse> {
  const json = await ctx.ui.input(CHILD_REQUEST_PREFIX + JSON.stringify(request), undefined, { signal: ctx.signal });
  return json === undefined ? INTERRUPTED_RESPONSE : JSON.parse(json);
}
