/**
 * Keeps a conversation within the context window. It replaces Pi's compaction, which costs a request for a summary in
 * which a small model can omit the task.
 *
 * The task prompt and the newest steps are kept verbatim, and the oldest steps are replaced with a list. Compaction is
 * infrequent and removes many steps, because it invalidates the prompt cache after the task prompt. The session file is
 * not changed.
 */
import { toSingleLine, truncateMiddle } from "../../system/text.ts";
import { CHARS_PER_TOKEN, getMaxToolResultChars } from "../protocol.ts";
import { getText, listCalls, type Message } from "../replies/message.ts";

/** Fractions of the context window. Compaction starts above the threshold, which reserves the rest for the reply. */
const COMPACTION_THRESHOLD_RATIO = 0.75;
const COMPACTION_TARGET_RATIO = 0.5;
/** The approximate size of the tool definitions. */
const TOOL_DEFINITION_CHARS = 3000;
const MAX_LISTED_STEPS = 30;

export class ContextCompactor {
  /** The messages between the task prompt and this index are compacted. */
  #firstRetainedIndex = 1;
  #compactedAtMs = 0;
  #charsPerToken = CHARS_PER_TOKEN;
  #lastSentChars = 0;

  compactMessages(messages: readonly Message[], contextTokens: number, systemChars: number): Message[] {
    this.#calibrateCharsPerToken(messages);
    const countChars = (view: readonly Message[]): number =>
      view.reduce((total, message) => total + estimateMessageChars(message), systemChars + TOOL_DEFINITION_CHARS);
    const contextChars = contextTokens * this.#charsPerToken;
    let view = this.#buildCompactedView(messages);
    if (countChars(view) > contextChars * COMPACTION_THRESHOLD_RATIO) {
      this.#compactedAtMs = Date.now();
      for (let index = this.#firstRetainedIndex + 1; index < messages.length; index++) {
        if (countChars(view) <= contextChars * COMPACTION_TARGET_RATIO) break;
        // The first retained message is a reply, so that every retained tool result has its call.
        if (messages[index]?.role !== "assistant") continue;
        this.#firstRetainedIndex = index;
        view = this.#buildCompactedView(messages);
      }
    }
    if (countChars(view) > contextChars * COMPACTION_THRESHOLD_RATIO) {
      const maxChars = Math.floor(getMaxToolResultChars(contextTokens) / Math.max(1, view.length - 2));
      view = view.map((message, index) => (index === 0 ? message : truncateMessage(message, maxChars)));
    }
    this.#lastSentChars = countChars(view);
    return view;
  }

  /** Uses the server's token count, because text other than English or code can need several times as many tokens. */
  #calibrateCharsPerToken(messages: readonly Message[]): void {
    const usage = messages.findLast((message) => message.role === "assistant")?.usage;
    const promptTokens = usage ? usage.input + usage.cacheRead : 0;
    if (promptTokens === 0 || this.#lastSentChars === 0) return;
    this.#charsPerToken = Math.max(1, Math.min(CHARS_PER_TOKEN, this.#lastSentChars / promptTokens));
  }

  #buildCompactedView(messages: readonly Message[]): Message[] {
    const [taskPrompt] = messages;
    if (this.#firstRetainedIndex === 1 || taskPrompt?.role !== "user") return [...messages];
    const compactedMessages = messages.slice(1, this.#firstRetainedIndex);
    const lastPrompt = compactedMessages.findLast((message) => message.role === "user");
    const summaryLines = [
      "# Your earlier steps, shortened to save room",
      ...summarizeSteps(compactedMessages).slice(-MAX_LISTED_STEPS),
      ...(lastPrompt ? ["", "You were last told:", truncateMiddle(getText(lastPrompt), 1500)] : []),
    ];
    const content = `${getText(taskPrompt)}\n\n${summaryLines.join("\n")}`;
    // The new timestamp makes Pi disregard the token counts of earlier replies.
    return [{ role: "user", content, timestamp: this.#compactedAtMs }, ...messages.slice(this.#firstRetainedIndex)];
  }
}

function summarizeSteps(messages: readonly Message[]): string[] {
  const failedCallIds = new Set(
    messages.flatMap((message) => (message.role === "toolResult" && message.isError ? message.toolCallId : [])),
  );
  return messages.flatMap(listCalls).map(({ id, name, arguments: args }) => {
    const subject = toSingleLine(String(args.path ?? args.command ?? args.pattern ?? ""), 80);
    return `- ${name} ${subject}${failedCallIds.has(id) ? " (failed)" : ""}`;
  });
}

function estimateMessageChars(message: Message): number {
  const parts = message.role === "assistant" ? message.content.filter((part) => part.type !== "text") : [];
  return getText(message).length + JSON.stringify(parts).length + 16;
}

/** The fallback for a single step that exceeds the threshold. */
function truncateMessage(message: Message, maxChars: number): Message {
  const truncateStrings = <T>(value: T): T =>
    JSON.parse(JSON.stringify(value), (_key, part) =>
      typeof part === "string" ? truncateMiddle(part, Math.max(maxChars, 200)) : part,
    );
  if (message.role === "assistant")
    return { ...message, content: truncateStrings(message.content.filter((part) => part.type !== "thinking")) };
  if (message.role === "user" || message.role === "toolResult") {
    return { ...message, content: [{ type: "text", text: truncateStrings(getText(message)) }] };
  }
  return message;
}
