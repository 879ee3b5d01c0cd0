/**
 * Runs short-lived programs through a pool of persistent shells. Forking Node blocks the event loop for several times
 * the duration of a git command, and one todo needs about a dozen git commands.
 */
import { randomUUID } from "node:crypto";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { execa } from "execa";
import { sendSignal } from "../process/processes.ts";
import { quoteShellArgument } from "../system/text.ts";

export interface SpawnRequest {
  readonly argv: readonly string[];
  readonly cwd: string;
  /** Added to the environment passed to the `Spawner` constructor. */
  readonly env: Readonly<Record<string, string>>;
  readonly input: string | undefined;
  readonly timeoutMs: number;
}

export interface SpawnResult {
  /** Undefined if the shell was killed: on timeout, above `MAX_OUTPUT_CHARS`, or by another process. */
  readonly exitCode: number | undefined;
  /** `stdout` and `stderr` have their trailing newline removed. */
  readonly stdout: string;
  readonly stderr: string;
}

interface PooledShell {
  readonly pid: number;
  readonly streams: readonly [stdin: Socket, stdout: Socket, stderr: Socket];
  /** Delimiter that the shell prints after each command's output, followed by the exit code. */
  readonly boundary: string;
  idleTimer?: NodeJS.Timeout;
}

const IDLE_TIMEOUT_MS = 5000;
const MAX_OUTPUT_CHARS = 2 ** 27;

export class Spawner {
  readonly #env: Readonly<Record<string, string>>;
  readonly #idleShells = new Set<PooledShell>();

  constructor(env: Readonly<Record<string, string>>) {
    this.#env = env;
  }

  async run({ argv, cwd, env, input, timeoutMs }: SpawnRequest): Promise<SpawnResult> {
    const [shell = this.#startShell()] = this.#idleShells;
    this.#idleShells.delete(shell);
    clearTimeout(shell.idleTimer);
    const { pid, streams, boundary } = shell;
    const [stdin, stdout, stderr] = streams;
    const args = [
      ...Object.entries(env).map(([name, value]) => `${name}=${quoteShellArgument(value)}`),
      ...argv.map(quoteShellArgument),
    ];
    const command =
      input === undefined ? `${args.join(" ")} </dev/null` : `${buildPrintfCommand(input)} | ${args.join(" ")}`;
    stdin.write(`cd ${quoteShellArgument(cwd)} && ${command}; echo ${boundary}$?; echo ${boundary}0 >&2\n`);

    const killShell = (): void => {
      sendSignal(-pid, "SIGKILL");
      for (const stream of streams) stream.destroy();
    };
    // The shell and its streams are unreferenced, so this timer also keeps the event loop alive.
    let hasTimedOut = false;
    const timer = setTimeout(() => {
      hasTimedOut = true;
      killShell();
    }, timeoutMs);
    const [output, errorOutput] = await Promise.all([
      readUntilBoundary(stdout, boundary, killShell),
      readUntilBoundary(stderr, boundary, killShell),
    ]);
    clearTimeout(timer);
    if (output.exitCode === undefined) {
      const cause = hasTimedOut ? `exceeded timeoutMs=${timeoutMs}` : "was killed";
      return {
        exitCode: undefined,
        stdout: output.text,
        stderr: errorOutput.text || `${argv[0]} ${cause} in ${cwd}`,
      };
    }
    this.#releaseShell(shell);
    return { exitCode: output.exitCode, stdout: output.text, stderr: errorOutput.text };
  }

  /** Returns `shell` to the pool, and closes its stdin if it is not reused within `IDLE_TIMEOUT_MS`. */
  #releaseShell(shell: PooledShell): void {
    const [stdin] = shell.streams;
    this.#idleShells.add(shell);
    shell.idleTimer = setTimeout(() => {
      if (this.#idleShells.delete(shell)) stdin.end();
    }, IDLE_TIMEOUT_MS).unref();
  }

  /**
   * The shell is detached from the terminal, so a signing program cannot prompt for a passphrase. It exits when its
   * stdin closes, and therefore when Node exits.
   */
  #startShell(): PooledShell {
    const options = { cwd: "/", env: this.#env, extendEnv: false, detached: true, buffer: false, reject: false };
    const { nodeChildProcess: child } = execa("/bin/sh", options);
    const streams = [child.stdin, child.stdout, child.stderr] as [Socket, Socket, Socket];
    const shell: PooledShell = { pid: child.pid as number, streams, boundary: randomUUID() };
    for (const stream of streams) stream.setEncoding("utf8").unref();
    child.on("exit", () => this.#idleShells.delete(shell)).unref();
    return shell;
  }
}

/** Returns a command that prints `text`. NUL bytes, git's path separator, are escaped because a shell drops them. */
function buildPrintfCommand(text: string): string {
  return `printf -- ${quoteShellArgument(text.replace(/[\\%]/g, "$&$&").replaceAll("\0", "\\000"))}`;
}

/**
 * Reads `stream` up to `boundary`, and parses the exit code that follows. `exitCode` is undefined if the stream closes
 * first. Calls `onOverflow` when the output exceeds `MAX_OUTPUT_CHARS`.
 */
function readUntilBoundary(
  stream: Readable,
  boundary: string,
  onOverflow: () => void,
): Promise<{ text: string; exitCode: number | undefined }> {
  return new Promise((resolve) => {
    let text = "";
    let tail = "";
    const finish = (exitCodeText?: string): void => {
      stream.off("data", onData).off("close", onClose);
      const output = exitCodeText === undefined ? text : text.slice(0, -(boundary + exitCodeText).length - 1);
      resolve({ text: output.replace(/\r?\n$/, ""), exitCode: exitCodeText ? Number(exitCodeText) : undefined });
    };
    const onData = (chunk: string): void => {
      text += chunk;
      tail = (tail + chunk).slice(-boundary.length - 4);
      const exitCodeText = tail.endsWith("\n") ? tail.split(boundary)[1]?.trim() : undefined;
      if (exitCodeText) finish(exitCodeText);
      else if (text.length > MAX_OUTPUT_CHARS) onOverflow();
    };
    const onClose = (): void => finish();
    stream.on("data", onData).on("close", onClose);
    if (stream.closed) finish();
  });
}
