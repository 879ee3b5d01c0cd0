/** Accessors for the messages of a Pi session. */
import type { AssistantMessage, ToolCall } from "@earendil-works/pi-ai";
import type { ContextEvent } from "@earendil-works/pi-coding-agent";

export type Message = ContextEvent["messages"][number];
export type Reply = Pick<AssistantMessage, "content" | "stopReason">;

export function listCalls(message: Message | Reply): ToolCall[] {
  return "stopReason" in message ? message.content.filter((part) => part.type === "toolCall") : [];
}

export function getText(message: Message | Reply): string {
  if (!("content" in message)) return "";
  if (typeof message.content === "string") return message.content;
  return message.content.map((part) => (part.type === "text" ? part.text : "")).join("");
}
