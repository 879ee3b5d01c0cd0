/** The home screen: the list of runs or the list of conversations. */
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { ConversationRow, RunRow } from "../protocol/messages.ts";
import { ElapsedTime, LoadMoreButton, ProgressBar, ScreenLayout, StatusBadge } from "./components.tsx";
import { connection } from "./connection.ts";
import { useView } from "./hooks.ts";

const TABS = [
  ["Runs", "#/"],
  ["Conversations", "#/conversations"],
] as const;
const EMPTY_LIST_MESSAGES = {
  runs: "No runs yet. Start one with pi-swarm run.",
  conversations: "No conversations yet.",
};
/** The search field is hidden for lists with fewer rows. */
const MIN_ROWS_FOR_SEARCH = 8;

export function HomeScreen({ list }: { readonly list: "runs" | "conversations" }): JSX.Element {
  const [search, setSearch] = useState("");
  const subscription = useView({ view: list, search });
  const rows: readonly (RunRow | ConversationRow)[] | undefined = subscription.view?.rows;
  return (
    <ScreenLayout title="pi-swarm" subtitle={connection.hostname} tabs={TABS} subscription={subscription}>
      {(search !== "" || (rows?.length ?? 0) >= MIN_ROWS_FOR_SEARCH) && (
        <input
          type="search"
          placeholder="Search titles and directories"
          maxLength={200}
          value={search}
          onInput={({ currentTarget }) => setSearch(currentTarget.value)}
        />
      )}
      {rows?.length === 0 && <p class="empty">{search ? "Nothing matches." : EMPTY_LIST_MESSAGES[list]}</p>}
      <div class="cards">
        {rows?.map((row) => (
          <ListCard key={row.id} row={row} />
        ))}
      </div>
      <LoadMoreButton subscription={subscription} label="older" />
    </ScreenLayout>
  );
}

function ListCard({ row }: { readonly row: RunRow | ConversationRow }): JSX.Element {
  const run = "total" in row ? row : undefined;
  return (
    <a class="card" href={`#/${run ? "run" : "conversation"}/${row.id}`}>
      <h3>{row.title}</h3>
      {row.status !== "closed" && <StatusBadge status={row.status} />}
      {run && <ProgressBar run={run} />}
      <p class="metadata">
        {run && run.needsUser > 0 && <b>{run.needsUser} for you</b>}
        {run && <span>{`${run.closed} of ${run.total} closed`}</span>}
        <span class="directory">{row.folder}</span>
        {row.changedAt > 0 && (
          <span>
            <ElapsedTime timestamp={row.changedAt} /> ago
          </span>
        )}
      </p>
    </a>
  );
}
