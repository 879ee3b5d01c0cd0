/** Renders a transcript. Messages are expanded. Thinking, tool calls and tool results are collapsed until tapped. */
import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import type { TranscriptEntry } from "../../view/transcript.ts";
import type { View } from "../protocol/messages.ts";
import { LoadMoreButton } from "./components.tsx";
import type { ViewSubscription } from "./hooks.ts";

/** Longer prompts are collapsed: a task prompt is several pages long, and repeats the todo's text. */
const MAX_EXPANDED_PROMPT_CHARS = 600;
const AUTO_SCROLL_THRESHOLD_PIXELS = 80;

export function Transcript({
  subscription,
}: {
  readonly subscription: ViewSubscription<View<{ draft: string }, TranscriptEntry>>;
}): JSX.Element {
  const { view } = subscription;
  useAutoScroll(view);
  return (
    <div class="transcript">
      <LoadMoreButton subscription={subscription} label="earlier" />
      {view?.rows.map((entry) => (
        <TranscriptRow key={entry.key} entry={entry} />
      ))}
      {view?.head.draft && <p class="text draft">{view.head.draft}</p>}
      {view?.rows.length === 0 && !view.head.draft && <p class="empty">No messages yet.</p>}
    </div>
  );
}

function TranscriptRow({ entry: { kind, title, text, isError } }: { readonly entry: TranscriptEntry }): JSX.Element {
  const isExpanded =
    kind === "text" || kind === "error" || (kind === "prompt" && text.length <= MAX_EXPANDED_PROMPT_CHARS);
  if (isExpanded) return <p class={kind}>{text}</p>;
  const preview = text.trimStart().slice(0, 200);
  const summary = { prompt: preview, thinking: `Thinking: ${preview}`, call: title, result: preview || "(no output)" }[
    kind
  ];
  return (
    <details class={`${kind} ${isError ? "error" : ""}`}>
      <summary>{summary}</summary>
      <pre>{kind === "call" ? `${title}\n${text}` : text}</pre>
    </details>
  );
}

/** Scrolls to the bottom when `content` changes, unless the user has scrolled up. */
function useAutoScroll(content: unknown): void {
  const isAtBottom = useRef(true);
  useEffect(() => {
    const handleScroll = (): void => {
      isAtBottom.current =
        innerHeight + scrollY >= document.documentElement.scrollHeight - AUTO_SCROLL_THRESHOLD_PIXELS;
    };
    addEventListener("scroll", handleScroll);
    return () => removeEventListener("scroll", handleScroll);
  }, []);
  useLayoutEffect(() => {
    if (isAtBottom.current) scrollTo(0, document.documentElement.scrollHeight);
  }, [content]);
}
