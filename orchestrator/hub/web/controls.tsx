/** Components that send commands, and the toast that displays a command's result. */
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { HubResult } from "../protocol/messages.ts";
import type { HubCommand } from "../protocol/schemas.ts";
import { connection } from "./connection.ts";

interface CommandButtonProps {
  readonly command: HubCommand;
  /** If set, the user must confirm this question first. For commands where an accidental tap would lose work. */
  readonly confirmation?: string;
  readonly isPrimary?: boolean;
  readonly children: string;
}

interface MessageComposerProps {
  readonly placeholder: string;
  readonly submitLabel: string;
  readonly buildCommand: (text: string) => HubCommand;
}

const TOAST_TIMEOUT_MS = 4000;
let showToast: (result: HubResult) => void = () => {};

export function CommandButton({ command, confirmation, isPrimary, children }: CommandButtonProps): JSX.Element {
  const [isBusy, sendCommand] = useCommandSender();
  const handleClick = (): void => {
    if (confirmation === undefined || confirm(confirmation)) void sendCommand(command);
  };
  return (
    <button type="button" class={isPrimary ? "primary" : ""} disabled={isBusy} onClick={handleClick}>
      {children}
    </button>
  );
}

/** The text is cleared only after the hub accepts the command. */
export function MessageComposer({ placeholder, submitLabel, buildCommand }: MessageComposerProps): JSX.Element {
  const [text, setText] = useState("");
  const [isBusy, sendCommand] = useCommandSender();
  const handleSubmit = async (event: Event): Promise<void> => {
    event.preventDefault();
    if (await sendCommand(buildCommand(text))) setText("");
  };
  return (
    <form onSubmit={handleSubmit}>
      <textarea
        rows={Math.min(5, Math.max(text.split("\n").length, Math.ceil(text.length / 30)))}
        aria-label={placeholder}
        placeholder={placeholder}
        readOnly={isBusy}
        value={text}
        onInput={({ currentTarget }) => setText(currentTarget.value)}
      />
      <button type="submit" class="primary" disabled={isBusy || text.trim() === ""}>
        {submitLabel}
      </button>
    </form>
  );
}

/** An error remains visible until it is tapped or the next result arrives. A success is hidden after a timeout. */
export function Toast(): JSX.Element {
  const [result, setResult] = useState<HubResult>();
  showToast = (newResult): void => {
    setResult(newResult);
    if (!("text" in newResult)) return;
    setTimeout(() => setResult((current) => (current === newResult ? undefined : current)), TOAST_TIMEOUT_MS);
  };
  return (
    <output class="toast">
      {result && (
        <button type="button" class={"text" in result ? "" : "error"} onClick={() => setResult(undefined)}>
          {"text" in result ? result.text : result.refusal}
        </button>
      )}
    </output>
  );
}

function useCommandSender(): [isBusy: boolean, sendCommand: (command: HubCommand) => Promise<boolean>] {
  const [isBusy, setBusy] = useState(false);
  const sendCommand = async (command: HubCommand): Promise<boolean> => {
    setBusy(true);
    const result = await connection.sendCommand(command);
    setBusy(false);
    showToast(result);
    return "text" in result;
  };
  return [isBusy, sendCommand];
}
