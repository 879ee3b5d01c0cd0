/** The screens for one todo: its transcript or its diff, with the todo's controls in the footer. */
import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import { formatTodoId } from "../../todos/todo.ts";
import type { TodoHeader } from "../protocol/messages.ts";
import { LoadMoreButton, ScreenLayout } from "./components.tsx";
import { CommandButton, MessageComposer } from "./controls.tsx";
import { useView, type ViewSubscription } from "./hooks.ts";
import { ResumeRunButton, TodoMetadata } from "./run-screen.tsx";
import { Transcript } from "./transcript.tsx";

interface TodoRouteParams {
  readonly id: string;
  readonly todo: string;
}

interface TodoLayoutProps extends TodoRouteParams {
  readonly head: TodoHeader | undefined;
  readonly subscription: ViewSubscription;
  readonly children: ComponentChildren;
}

const DIFF_LINE_CLASSES: Readonly<Record<string, string>> = { "+": "added", "-": "removed", "@": "hunk" };

export function TodoTranscriptScreen(params: TodoRouteParams): JSX.Element {
  const [attempt, setAttempt] = useState<number>();
  const subscription = useView({ view: "todo", ...params, attempt });
  const head = subscription.view?.head;
  return (
    <TodoLayout {...params} head={head} subscription={subscription}>
      {head && head.attempts > 1 && (
        <select
          aria-label="Attempt"
          value={head.attempt}
          // Selecting the latest attempt stores undefined, so that the view also follows later attempts.
          onChange={({ currentTarget: { value } }) =>
            setAttempt(Number(value) < head.attempts ? Number(value) : undefined)
          }
        >
          {Array.from({ length: head.attempts }, (_, index) => (
            <option key={index} value={index + 1}>{`Attempt ${index + 1} of ${head.attempts}`}</option>
          ))}
        </select>
      )}
      <Transcript subscription={subscription} />
    </TodoLayout>
  );
}

export function TodoDiffScreen(params: TodoRouteParams): JSX.Element {
  const subscription = useView({ view: "diff", ...params });
  const { head, rows = [] } = subscription.view ?? {};
  const [diffStat, ...files] = rows;
  return (
    <TodoLayout {...params} head={head?.todo} subscription={subscription}>
      {head && diffStat === undefined && <p class="empty">No changes.</p>}
      {diffStat && <p class="metadata">{`${diffStat.text.trim().split("\n").at(-1)}, ${head?.source}`}</p>}
      {files.map(({ key, text }) => (
        <FileDiff key={key} text={text} />
      ))}
      <LoadMoreButton subscription={subscription} label="more files" />
    </TodoLayout>
  );
}

function FileDiff({ text }: { readonly text: string }): JSX.Element {
  const [headerLine = "", ...bodyLines] = text.trimEnd().split("\n");
  const firstHunkIndex = bodyLines.findIndex((line) => line.startsWith("@@"));
  const lines = bodyLines.filter(
    (line, index) => (firstHunkIndex >= 0 && index >= firstHunkIndex) || !/^(index|---|\+\+\+) /.test(line),
  );
  return (
    <details class="diff" open>
      <summary>{headerLine.replace(/^.* "?b\/|"$/g, "")}</summary>
      <pre>
        {lines.map((line, index) => (
          <span key={index} class={DIFF_LINE_CLASSES[line.charAt(0)] ?? (line.startsWith(" ") ? "" : "hunk")}>
            {`${line}\n`}
          </span>
        ))}
      </pre>
    </details>
  );
}

function TodoLayout({ id, todo, head, subscription, children }: TodoLayoutProps): JSX.Element {
  const todoHref = `#/run/${id}/${todo}`;
  return (
    <ScreenLayout
      title={head?.title}
      subtitle={head && `${formatTodoId(todo)} · ${head.run}`}
      status={head?.standing}
      backHref={`#/run/${id}`}
      tabs={[
        ["Transcript", todoHref],
        ["Diff", `${todoHref}/diff`],
      ]}
      subscription={subscription}
      footer={head && (head.note || head.standing !== "closed") && <TodoControls id={id} head={head} />}
    >
      {children}
    </ScreenLayout>
  );
}

function getComposerLabels(head: TodoHeader): { placeholder: string; submitLabel: string } {
  if (head.standing === "blocked") return { placeholder: "Your answer", submitLabel: "Answer" };
  if (head.group === "Under way") return { placeholder: "Steer this child", submitLabel: "Steer" };
  return { placeholder: "Add a note", submitLabel: "Add" };
}

function TodoControls({ id, head }: { readonly id: string; readonly head: TodoHeader }): JSX.Element {
  const { id: todo, standing: status, group, note, isLive } = head;
  const isOpen = status !== "closed";
  const isInProgress = group === "Under way";
  const { placeholder, submitLabel } = getComposerLabels(head);
  return (
    <>
      <div class="status-row">
        <div>
          {note && <p class={group === "Needs you" ? "note" : "note muted"}>{note}</p>}
          <TodoMetadata row={head} />
        </div>
        {isOpen && !isLive && <ResumeRunButton id={id} />}
        {isOpen && isLive && group !== "To do" && (
          <CommandButton
            command={{ type: "order", id, order: { type: "retry", todo } }}
            confirmation={isInProgress ? "Restart this todo?" : undefined}
          >
            Retry
          </CommandButton>
        )}
        {isInProgress && (
          <CommandButton
            command={{ type: "order", id, order: { type: "kill", todo } }}
            confirmation="Kill this child? Its work is kept."
          >
            Kill
          </CommandButton>
        )}
      </div>
      {isOpen && (
        <MessageComposer
          placeholder={placeholder}
          submitLabel={submitLabel}
          buildCommand={(text) => ({ type: "order", id, order: { type: "steer", todo, text } })}
        />
      )}
    </>
  );
}
