/**
 * Fair inter-process locks and semaphores: Lamport's bakery algorithm on a directory of ticket files.
 *
 * Lock libraries detect a stale lock by its age, which is incorrect after system sleep and slow after SIGKILL. A ticket
 * contains its owner's `ProcessIdentity` instead, so it becomes stale exactly when that process exits.
 */
import { mkdirSync, readdirSync, renameSync, rmdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { hasErrorCode, ignoreMissing, UserError } from "./errors.ts";
import { getOwnIdentity, getPid, isProcessAlive, type ProcessIdentity } from "./identity.ts";

export type ReleaseLock = () => void;

export interface LockOptions {
  /** Maximum number of concurrent holders. The default is 1. */
  readonly maxHolders?: number;
  /** Keeps the directory after release. Creating and removing it is most of the cost of an acquisition. */
  readonly keepsDirectory?: boolean;
  /** Aborts the wait: `acquireLock` rejects with the signal's reason. */
  readonly signal?: AbortSignal;
}

interface Ticket {
  readonly name: string;
  /** Zero while its owner is still choosing a number. */
  readonly number: number;
  readonly owner: ProcessIdentity;
}

const MIN_POLL_INTERVAL_MS = 4;
const MAX_POLL_INTERVAL_MS = 40;
const LOCK_TIMEOUT_MS = 60_000;
let ticketCount = 0;

/** Waits for the lock. `directory` is created on demand, and removed with its last ticket unless `keepsDirectory`. */
export async function acquireLock(directory: string, options: LockOptions = {}): Promise<ReleaseLock> {
  const { maxHolders = 1, keepsDirectory, signal } = options;
  const name = createTicket(directory);
  const release: ReleaseLock = () => {
    rmSync(join(directory, name), { force: true });
    if (!keepsDirectory) removeEmptyDirectory(directory);
  };
  try {
    for (let pollCount = 0; ; pollCount++) {
      // The algorithm requires two listings: one to verify that no process is choosing a number, then one to rank.
      const areNumbersChosen = readLiveTickets(directory).every((ticket) => ticket.number > 0);
      const queue = areNumbersChosen ? readLiveTickets(directory).filter((ticket) => ticket.number > 0) : [];
      if (queue.slice(0, maxHolders).some((ticket) => ticket.name === name)) return release;
      signal?.throwIfAborted();
      await sleep(Math.min(MIN_POLL_INTERVAL_MS + pollCount, MAX_POLL_INTERVAL_MS));
    }
  } catch (error) {
    release();
    throw error;
  }
}

/** Runs `action` under an exclusive lock. Throws `UserError` if the lock is not acquired within `LOCK_TIMEOUT_MS`. */
export async function withLock<T>(
  directory: string,
  action: () => T | Promise<T>,
  options?: Pick<LockOptions, "keepsDirectory">,
): Promise<T> {
  const signal = AbortSignal.timeout(LOCK_TIMEOUT_MS);
  const release = await acquireLock(directory, { ...options, signal }).catch((error: unknown) => {
    if (!signal.aborted) throw error;
    throw new UserError(
      `Timed out after ${LOCK_TIMEOUT_MS / 1000} s waiting for the lock ${directory}, held by process ${readLockHolderPid(directory)}. Terminate that process, then try again.`,
    );
  });
  try {
    return await action();
  } finally {
    release();
  }
}

/** Returns the pid of the first lock holder, or undefined if the lock is free. */
export function readLockHolderPid(directory: string): number | undefined {
  const firstTicket = readLiveTickets(directory).find((ticket) => ticket.number > 0);
  return firstTicket && getPid(firstTicket.owner);
}

function createTicket(directory: string): string {
  const suffix = `${getOwnIdentity()}_${ticketCount++}`;
  for (;;) {
    try {
      mkdirSync(directory, { recursive: true, mode: 0o700 });
      writeFileSync(join(directory, `0_${suffix}`), "", { mode: 0o600 });
      break;
    } catch (error) {
      // ENOENT means that the last holder removed the directory between the two calls, so retry.
      if (!hasErrorCode(error, "ENOENT")) throw error;
    }
  }
  const name = `${(readLiveTickets(directory).at(-1)?.number ?? 0) + 1}_${suffix}`;
  renameSync(join(directory, `0_${suffix}`), join(directory, name));
  return name;
}

function removeEmptyDirectory(directory: string): void {
  try {
    rmdirSync(directory);
  } catch (error) {
    if (!hasErrorCode(error, "ENOTEMPTY", "EEXIST", "ENOENT")) throw error;
  }
}

/** Returns the tickets in queue order, and deletes those whose owner has exited. */
function readLiveTickets(directory: string): Ticket[] {
  const tickets: Ticket[] = [];
  for (const name of ignoreMissing(() => readdirSync(directory)) ?? []) {
    const [, number, owner] = /^(\d+)_([^_]+)_\d+$/.exec(name) ?? [];
    if (owner === undefined) continue;
    if (isProcessAlive(owner)) tickets.push({ name, number: Number(number), owner });
    else rmSync(join(directory, name), { force: true });
  }
  return tickets.sort((a, b) => a.number - b.number || (a.name < b.name ? -1 : 1));
}
