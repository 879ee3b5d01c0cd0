/** The screen for one Pi conversation, live or stored. */
import type { JSX } from "preact";
import type { ConversationHeader } from "../protocol/messages.ts";
import { ScreenLayout } from "./components.tsx";
import { CommandButton, MessageComposer } from "./controls.tsx";
import { useView } from "./hooks.ts";
import { Transcript } from "./transcript.tsx";

const SUBMIT_LABELS: Readonly<Record<ConversationHeader["status"], string>> = {
  working: "Steer",
  idle: "Send",
  closed: "Resume",
};

export function ConversationScreen({ id }: { readonly id: string }): JSX.Element {
  const subscription = useView({ view: "conversation", id });
  const head = subscription.view?.head;
  return (
    <ScreenLayout
      title={head?.title}
      subtitle={head?.folder}
      status={head?.status}
      backHref="#/conversations"
      subscription={subscription}
      footer={head && <ConversationControls head={head} />}
    >
      <Transcript subscription={subscription} />
    </ScreenLayout>
  );
}

function ConversationControls({
  head: { id, status, model, notice, isHeadless },
}: {
  readonly head: ConversationHeader;
}): JSX.Element {
  return (
    <>
      {(notice || status !== "closed") && (
        <div class="status-row">
          <div>{notice ? <p class="note">{notice}</p> : <p class="note muted">{model}</p>}</div>
          {status === "working" && <CommandButton command={{ type: "abort", id }}>Interrupt</CommandButton>}
          {status === "idle" && isHeadless && <CommandButton command={{ type: "close", id }}>Close</CommandButton>}
        </div>
      )}
      <MessageComposer
        placeholder="Message Pi"
        submitLabel={SUBMIT_LABELS[status]}
        buildCommand={(text) => ({ type: "prompt", id, text })}
      />
    </>
  );
}
