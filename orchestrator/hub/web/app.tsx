/** Entry point of the web client: renders the screen for the URL fragment, or the pairing screen. */
import { type JSX, render } from "preact";
import { useState } from "preact/hooks";
import { type ConnectionState, connection } from "./connection.ts";
import { ConversationScreen } from "./conversation-screen.tsx";
import { HomeScreen } from "./home-screen.tsx";
import { RunScreen } from "./run-screen.tsx";
import { TodoDiffScreen, TodoTranscriptScreen } from "./todo-screen.tsx";

const PAIRING_ERROR_MESSAGES: Partial<Record<ConnectionState, string>> = {
  revoked: "This device is no longer paired.",
  "bad code": "The pairing code is invalid, already used or expired. Generate a new one.",
};

connection.onChange = renderApp;
addEventListener("hashchange", handleHashChange);
connection.open(consumePairingCode());

function handleHashChange(): void {
  const code = consumePairingCode();
  if (code !== undefined) connection.open(code);
  scrollTo(0, 0);
  renderApp();
}

/** Returns the pairing code in the URL fragment, and removes it so that it cannot be bookmarked. */
function consumePairingCode(): string | undefined {
  const code = /^#pair=([\w-]{1,40})/.exec(location.hash)?.[1];
  if (code !== undefined) history.replaceState(null, "", "#/");
  return code;
}

function renderApp(): void {
  render(selectScreen(connection.state), document.body);
}

function selectScreen(state: ConnectionState): JSX.Element {
  if (state === "outdated") return <VersionMismatchScreen />;
  if (state !== "online" && state !== "connecting")
    return <PairingScreen errorMessage={PAIRING_ERROR_MESSAGES[state]} />;
  const key = location.hash;
  const [, kind, id, todo, tab] = key.split("/");
  if (kind === "conversation" && id) return <ConversationScreen key={key} id={id} />;
  if (kind !== "run" || !id) return <HomeScreen key={key} list={kind === "conversations" ? kind : "runs"} />;
  if (!todo) return <RunScreen key={key} id={id} />;
  return tab === "diff" ? (
    <TodoDiffScreen key={key} id={id} todo={todo} />
  ) : (
    <TodoTranscriptScreen key={key} id={id} todo={todo} />
  );
}

function PairingScreen({ errorMessage }: { readonly errorMessage: string | undefined }): JSX.Element {
  const [code, setCode] = useState("");
  const handleSubmit = (event: Event): void => {
    event.preventDefault();
    connection.open(code);
  };
  return (
    <main class="standalone-screen">
      <img src="/icon.svg" alt="" width="56" height="56" />
      <h1>Pair this device</h1>
      {errorMessage && <p class="error-message">{errorMessage}</p>}
      <p>
        Run <code>pi-swarm hub pair</code> on your machine. Scan the QR code, or enter the pairing code here.
      </p>
      <form onSubmit={handleSubmit}>
        <input
          aria-label="Pairing code"
          placeholder="XXXXX-XXXXX"
          autocapitalize="characters"
          autocomplete="off"
          maxLength={40}
          value={code}
          onInput={({ currentTarget }) => setCode(currentTarget.value)}
        />
        <button type="submit" class="primary" disabled={code.trim() === ""}>
          Pair
        </button>
      </form>
    </main>
  );
}

function VersionMismatchScreen(): JSX.Element {
  return (
    <main class="standalone-screen">
      <h1>The hub has been updated</h1>
      <button type="button" class="primary" onClick={() => location.reload()}>
        Reload
      </button>
    </main>
  );
}
