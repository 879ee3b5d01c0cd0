/** The error class for problems that the user can fix, and functions that inspect thrown values. */

/** Invalid input or environment. The message states the cause and the fix. The CLI prints it and exits with 2. */
export class UserError extends Error {
  override name = "UserError";
}

export function getErrorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Whether `error.code` is one of `codes`, such as `ENOENT`. */
export function hasErrorCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof Error && "code" in error && codes.includes(String(error.code));
}

/** Returns `read()`, or undefined if the file is missing or is removed during the read, as in /proc or a cgroup. */
export function ignoreMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (hasErrorCode(error, "ENOENT", "ENOTDIR", "ESRCH", "ENODEV")) return undefined;
    throw error;
  }
}
