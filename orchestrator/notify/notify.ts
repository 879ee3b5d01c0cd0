/** Sends desktop notifications with terminal escape sequences, which work over SSH, or else the system notifier. */
import { closeSync, constants, openSync, writeSync } from "node:fs";
import { execa } from "execa";
import { toSingleLine } from "../system/text.ts";

export interface Terminal {
  readonly isTTY?: boolean;
  write(text: string): unknown;
}

/** A terminal emulator that displays this process, directly or as a tmux client. */
interface TerminalClient {
  /** The available identifiers of the emulator, such as `TERM` and `TERM_PROGRAM`. */
  readonly name: string;
  write(text: string): unknown;
}

type Encoder = (title: string, body: string) => string;

const MAX_TITLE_CHARS = 80;
const MAX_BODY_CHARS = 200;
const EXEC_OPTIONS = { reject: false, timeout: 2000, killSignal: "SIGKILL", stdin: "ignore" } as const;
const BELL = "\x07";

const encodeOsc777: Encoder = (title, body) => `\x1b]777;notify;${title.replaceAll(";", ",")};${body}${BELL}`;
// A text that starts with a number and a semicolon would be read as another OSC 9 command.
const encodeOsc9: Encoder = (title, body) => `\x1b]9;${title.replaceAll(";", ",")}: ${body}${BELL}`;
const encodeOsc99: Encoder = (title, body) => `\x1b]99;i=pi:d=0;${title}\x1b\\\x1b]99;i=pi:p=body;${body}\x1b\\`;

const ENCODERS: readonly (readonly [RegExp, Encoder])[] = [
  [/kitty/i, encodeOsc99],
  [/iterm/i, encodeOsc9],
  [/ghostty|wezterm|foot|warp/i, encodeOsc777],
];

/** Pass `terminal` only if escape sequences may be written to it. Never throws. Subprocesses time out after 2 s. */
export async function sendNotification(title: string, body: string, terminal?: Terminal): Promise<void> {
  const message = [toSingleLine(title, MAX_TITLE_CHARS), toSingleLine(body, MAX_BODY_CHARS)] as const;
  try {
    const clients = terminal?.isTTY ? await listTerminalClients(terminal) : [];
    const supportedClients = clients.filter(findEncoder);
    for (const client of supportedClients) client.write(findEncoder(client)?.(...message) ?? "");
    if (supportedClients.length > 0 || (await sendSystemNotification(...message))) return;
    // An unrecognized terminal may support OSC 777, and nearly all terminals highlight their window on BEL.
    for (const client of clients) client.write(encodeOsc777(...message) + BELL);
  } catch {
    // A failed notification, for example on a closed terminal, must not interrupt the caller.
  }
}

function findEncoder({ name }: TerminalClient): Encoder | undefined {
  return ENCODERS.find(([pattern]) => pattern.test(name))?.[1];
}

/**
 * tmux discards these sequences by default, and from hidden panes even with passthrough enabled, so they are written
 * directly to the ttys of its clients.
 */
async function listTerminalClients(terminal: Terminal): Promise<TerminalClient[]> {
  const { TMUX_PANE, TERM, TERM_PROGRAM, LC_TERMINAL } = process.env;
  if (!TMUX_PANE) return [{ name: [TERM, TERM_PROGRAM, LC_TERMINAL].join(" "), write: (text) => terminal.write(text) }];
  const format = "#{?client_control_mode,,#{client_tty} #{client_termname} #{client_termtype}}";
  const { stdout } = await execa("tmux", ["list-clients", "-t", TMUX_PANE, "-F", format], EXEC_OPTIONS);
  return [...stdout.matchAll(/^(\/\S+) (.*)$/gm)].map(([, device = "", name = ""]) => ({
    name,
    write: (text) => writeToDevice(device, text),
  }));
}

function writeToDevice(device: string, text: string): void {
  const descriptor = openSync(device, constants.O_WRONLY | constants.O_NOCTTY | constants.O_NONBLOCK);
  try {
    writeSync(descriptor, text);
  } finally {
    closeSync(descriptor);
  }
}

async function sendSystemNotification(title: string, body: string): Promise<boolean> {
  // Over SSH, the user is not at this machine's desktop.
  if (process.env.SSH_CONNECTION) return false;
  const script = ["on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run"];
  // notify-send interprets backslash escapes in the body, and the notification daemon interprets markup.
  const escapedBody = body.replaceAll("\\", "\\\\").replaceAll("&", "&amp;").replaceAll("<", "&lt;");
  const { failed } = await (process.platform === "darwin"
    ? execa("osascript", [...script.flatMap((line) => ["-e", line]), "--", title, body], EXEC_OPTIONS)
    : execa("notify-send", ["--app-name=pi-swarm", "--", title, escapedBody], EXEC_OPTIONS));
  return !failed;
}
