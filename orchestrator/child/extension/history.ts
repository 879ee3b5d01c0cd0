/** Rewrites a session's messages into a sequence that every chat template accepts. The session file is not changed. */
import {
  CONTINUE_PROMPT,
  INTERRUPTED_CALL_MESSAGE,
  isEditingTool,
  isFailedReply,
  TERMINAL_TOOLS,
} from "../protocol.ts";
import { getText, listCalls, type Message, type Reply } from "../replies/message.ts";

/** Removes failed replies, empty replies and `CONTINUE_PROMPT`, and adds an error result to each interrupted call. */
export function removeIncompleteSteps(history: readonly Message[]): Message[] {
  const messages: Message[] = [];
  let missingResults: Message[] = [];
  for (const message of history) {
    if (message.role === "assistant" && !isUsableReply(message)) continue;
    if (message.role === "toolResult") {
      missingResults = missingResults.filter(
        (result) => result.role === "toolResult" && result.toolCallId !== message.toolCallId,
      );
    } else messages.push(...missingResults.splice(0));
    if (message.role === "user" && getText(message) === CONTINUE_PROMPT && messages.at(-1)?.role !== "assistant")
      continue;
    messages.push(message);
    if (message.role !== "assistant") continue;
    missingResults = listCalls(message).map(({ id, name }) => ({
      role: "toolResult",
      toolCallId: id,
      toolName: name,
      content: [{ type: "text", text: INTERRUPTED_CALL_MESSAGE }],
      isError: true,
      timestamp: message.timestamp,
    }));
  }
  return [...messages, ...missingResults];
}

/**
 * For the text protocol: removes or serializes calls, and converts results other than applied edits to user messages.
 */
export function removeToolMessages(messages: readonly Message[]): Message[] {
  return messages.flatMap((message): Message[] => {
    if (message.role === "toolResult") {
      const isAppliedEdit = !message.isError && isEditingTool(message.toolName);
      return isAppliedEdit ? [] : [{ role: "user", content: getText(message), timestamp: message.timestamp }];
    }
    if (message.role !== "assistant") return [message];
    const calls = listCalls(message).map(({ name, arguments: args }) => JSON.stringify({ name, arguments: args }));
    const text = getText(message) || calls.join("\n");
    // A stop sequence removes the closing fence.
    const closingFence = (text.match(/^```/gm)?.length ?? 0) % 2 === 1 ? "\n```" : "";
    return [{ ...message, stopReason: "stop", content: [{ type: "text", text: text.trimEnd() + closingFence }] }];
  });
}

/**
 * Strict chat templates reject a user message that follows a user or tool message. Such a message is appended to a
 * preceding user message or terminal tool result. After any other tool result, an assistant message is inserted.
 */
export function alternateRoles(history: readonly Message[]): Message[] {
  const messages: Message[] = [];
  for (const message of history) {
    const previous = messages.at(-1);
    const isTerminalResult =
      previous?.role === "toolResult" && TERMINAL_TOOLS.some((name) => name === previous.toolName);
    if (message.role === "user" && (previous?.role === "user" || isTerminalResult)) {
      const text = `${getText(previous)}\n\n${getText(message)}`;
      messages.splice(-1, 1, { ...previous, content: [{ type: "text", text }] });
      continue;
    }
    const lastReply = messages.findLast((earlier) => earlier.role === "assistant");
    if (message.role === "user" && previous?.role === "toolResult" && lastReply)
      messages.push({ ...lastReply, stopReason: "stop", content: [{ type: "text", text: "I have the results." }] });
    messages.push(message);
  }
  return messages;
}

/** Pi omits a reply that has neither text nor calls, which would leave two consecutive user messages. */
function isUsableReply(reply: Reply): boolean {
  return !isFailedReply(reply) && (getText(reply).trim() !== "" || listCalls(reply).length > 0);
}
