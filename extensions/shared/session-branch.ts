/** Reads a session branch. Extensions store all state in it, so that the state follows /tree, forks and restarts. */
import type { AssistantMessage, Message } from "@earendil-works/pi-ai";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";

/** Returns the data of the last custom entry whose type is `customType`. */
export function getLastCustomEntryData<T>(branch: readonly SessionEntry[], customType: string): T | undefined {
  const entry = branch.findLast((candidate) => candidate.type === "custom" && candidate.customType === customType);
  return entry?.type === "custom" ? (entry.data as T) : undefined;
}

export function getLastAssistantMessage(branch: readonly SessionEntry[]): AssistantMessage | undefined {
  return branch
    .flatMap((entry) => (entry.type === "message" && entry.message.role === "assistant" ? [entry.message] : []))
    .at(-1);
}

/** Returns the text parts of a user message, assistant message or tool result, joined by newlines. */
export function getMessageText({ content }: Pick<Message, "content">): string {
  if (typeof content === "string") return content;
  return content.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
}
