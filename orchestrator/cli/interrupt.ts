/** Handles SIGINT, SIGTERM and SIGHUP: the first signal aborts the command, and the second exits immediately. */

export const INTERRUPTED_EXIT_CODE = 130;

/** Runs `action` with an abort signal. If it throws after an abort, sets the exit code and discards the error. */
export async function runUntilInterrupted(
  action: (signal: AbortSignal, interrupt: () => void) => Promise<void>,
): Promise<void> {
  const controller = new AbortController();
  const interrupt = (): void => {
    // The reaper terminates any remaining child processes.
    if (controller.signal.aborted) process.exit(INTERRUPTED_EXIT_CODE);
    controller.abort(new Error("Interrupted"));
  };
  for (const signalName of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signalName, interrupt);
  try {
    await action(controller.signal, interrupt);
  } catch (error) {
    if (!controller.signal.aborted) throw error;
    process.exitCode = INTERRUPTED_EXIT_CODE;
  }
}
