/** The screen for one run: its summary, its todos by group, and its latest events. */
import { Fragment, type JSX } from "preact";
import { formatTodoId } from "../../todos/todo.ts";
import type { RunHeader, TodoRow } from "../protocol/messages.ts";
import { ElapsedTime, LoadMoreButton, ProgressBar, ScreenLayout, StatusBadge } from "./components.tsx";
import { CommandButton } from "./controls.tsx";
import { useView } from "./hooks.ts";

export function RunScreen({ id }: { readonly id: string }): JSX.Element {
  const subscription = useView({ view: "run", id });
  const { head, rows = [] } = subscription.view ?? {};
  const subtitle = head && `${formatTodoId(head.epic)} · ${head.folder}`;
  return (
    <ScreenLayout
      title={head?.title}
      subtitle={subtitle}
      status={head?.status}
      backHref="#/"
      subscription={subscription}
    >
      {head && <RunSummary head={head} />}
      {[...new Set(rows.map(({ group }) => group))].map((group) => (
        <section key={group} aria-label={group}>
          <h2>{group}</h2>
          <div class="cards">
            {rows.map((row) => row.group === group && <TodoCard key={row.id} run={id} row={row} />)}
          </div>
        </section>
      ))}
      <LoadMoreButton subscription={subscription} label="more" />
      {head && <RunDetails head={head} />}
    </ScreenLayout>
  );
}

export function ResumeRunButton({ id, isPrimary }: { readonly id: string; readonly isPrimary?: boolean }): JSX.Element {
  return (
    <CommandButton command={{ type: "order", id, order: { type: "resume" } }} isPrimary={isPrimary}>
      Resume run
    </CommandButton>
  );
}

export function TodoMetadata({ row: { facts: childSummary, sinceAt } }: { readonly row: TodoRow }): JSX.Element | null {
  return sinceAt === undefined ? null : (
    <p class="metadata">
      <ElapsedTime timestamp={sinceAt} />
      {childSummary && <span>{childSummary}</span>}
    </p>
  );
}

function RunSummary({ head }: { readonly head: RunHeader }): JSX.Element {
  const { id, status, isLive, closed, total, times, why: statusReason } = head;
  const toggleCommand = status === "paused" ? "resume" : "pause";
  return (
    <div class="summary">
      <ProgressBar run={head} />
      <p class="metadata">
        <span>{`${closed} of ${total} closed`}</span>
        <span>{times}</span>
      </p>
      {statusReason && <p class="status-reason">{statusReason}</p>}
      <div class="actions">
        {isLive && (
          <>
            <CommandButton
              command={{ type: "order", id, order: { type: toggleCommand } }}
              isPrimary={status === "paused"}
            >
              {status === "paused" ? "Resume" : "Pause"}
            </CommandButton>
            <CommandButton
              command={{ type: "order", id, order: { type: "stop" } }}
              confirmation="Stop this run? Its work is kept."
            >
              Stop
            </CommandButton>
          </>
        )}
        {!isLive && status !== "finished" && <ResumeRunButton id={id} isPrimary />}
      </div>
    </div>
  );
}

function TodoCard({ run, row }: { readonly run: string; readonly row: TodoRow }): JSX.Element {
  return (
    <a class="card" href={`#/run/${run}/${row.id}`}>
      <h3>{row.title}</h3>
      <StatusBadge status={row.standing} />
      {row.note && <p class={row.group === "Needs you" ? "note" : "note muted"}>{row.note}</p>}
      <TodoMetadata row={row} />
    </a>
  );
}

function RunDetails({ head: { log, terms: configEntries } }: { readonly head: RunHeader }): JSX.Element {
  const eventEntries = log.map(({ at, text }) => ({ name: new Date(at).toTimeString().slice(0, 5), text }));
  return (
    <>
      {Object.entries({ "Latest events": eventEntries, "Models, limits and checks": configEntries }).map(
        ([heading, items]) => (
          <details key={heading} class="run-details">
            <summary>{heading}</summary>
            <dl>
              {items.map(({ name, text }, index) => (
                <Fragment key={index}>
                  <dt>{name}</dt>
                  <dd>{text}</dd>
                </Fragment>
              ))}
            </dl>
          </details>
        ),
      )}
    </>
  );
}
