/**
 * Lands change sets on a branch, one commit each, and checks them concurrently.
 *
 * Each entry is rebased onto the entries ahead of it, as if they had landed. It advances the branch only after they
 * have, so the tree of every commit on the branch has been checked. When an entry fails, those behind it are rebased
 * and checked again.
 */
import { setTimeout as sleep } from "node:timers/promises";
import PQueue from "p-queue";
import { GitError } from "../git/git.ts";
import type { MergeResult, Repository } from "../git/repository.ts";
import type { ChangeSet } from "../git/worktree.ts";
import { raceWithSignal } from "../system/clock.ts";

export interface MergeRequest<Results, Failure> {
  readonly changeSet: ChangeSet;
  readonly commitMessage: string;
  readonly signal: AbortSignal;
  /** Checks the rebased commit. */
  checkCommit(commit: string, signal: AbortSignal): Promise<Results>;
  /** Called after the check, and again immediately before the branch moves. */
  findFailure(results: Results): Failure | undefined;
  /** Called immediately before the branch moves. */
  recordIntent(commit: string, results: Results): void;
  /** Called when the branch cannot move until the user acts. */
  onBlocked(reason: string): void;
}

/** `commit` is the change set rebased onto `base`. For a conflict, its files contain conflict markers. */
export type MergeOutcome<Results, Failure> = { readonly commit: string; readonly base: string } & (
  | { readonly kind: "landed"; readonly results: Results }
  | { readonly kind: "conflict"; readonly paths: readonly string[] }
  | { readonly kind: "failed"; readonly failure: Failure }
);

interface MergeQueueEntry {
  readonly kind: "queued";
  readonly base: string;
  readonly commit: string;
  /** Aborted when an entry ahead of it fails. */
  readonly invalidation: AbortController;
  /** Resolves when the entry has left the queue, whether or not it landed. */
  readonly removal: PromiseWithResolvers<void>;
}

type EnqueueResult =
  MergeQueueEntry | MergeOutcome<never, never> | { readonly kind: "retry"; readonly delay: Promise<void> | undefined };

const POLL_INTERVAL_MS = 250;
const MAX_REF_LOCK_RETRIES = 20;

export class MergeQueue {
  readonly #repository: Repository;
  readonly #ref: string;
  readonly #enqueueMutex = new PQueue({ concurrency: 1 });
  readonly #entries: MergeQueueEntry[] = [];
  #tip: string;

  constructor(repository: Repository, branch: string, tip: string) {
    this.#repository = repository;
    this.#ref = `refs/heads/${branch}`;
    this.#tip = tip;
  }

  get tip(): string {
    return this.#tip;
  }

  async merge<Results, Failure>(request: MergeRequest<Results, Failure>): Promise<MergeOutcome<Results, Failure>> {
    for (;;) {
      request.signal.throwIfAborted();
      const result = await this.#enqueueMutex.add(() => this.#enqueue(request.changeSet, request.commitMessage));
      if (result.kind === "retry") {
        await raceWithSignal(Promise.resolve(result.delay), request.signal);
        continue;
      }
      const outcome = result.kind === "queued" ? await this.#checkAndMerge(result, request) : result;
      if (outcome) return outcome;
    }
  }

  /** The commit that the branch will have if all entries land. */
  get #speculativeTip(): string {
    return this.#entries.at(-1)?.commit ?? this.#tip;
  }

  async #enqueue(changeSet: ChangeSet, message: string): Promise<EnqueueResult> {
    const previous = this.#entries.at(-1);
    const base = this.#speculativeTip;
    const { tree, conflicts } = await this.#rebase(changeSet, base);
    if (conflicts.length > 0) {
      // The conflicting entry may still fail, and then the model need not resolve anything.
      if (previous) return { kind: "retry", delay: previous.removal.promise };
      const commit = await this.#repository.createUnsignedCommit(tree, base, message);
      return { kind: "conflict", commit, base, paths: conflicts };
    }
    const commit = await this.#repository.createCommit(tree, [base], message);
    if (this.#speculativeTip !== base) return { kind: "retry", delay: undefined };
    const removal = Promise.withResolvers<void>();
    const entry: MergeQueueEntry = { kind: "queued", base, commit, invalidation: new AbortController(), removal };
    this.#entries.push(entry);
    return entry;
  }

  /**
   * Applies only the changes of `changeSet`. A plain merge would also restore ancestors that the user has removed from
   * the branch. `git merge-tree` has no --merge-base before 2.40, so `newBase` is given the old base as its parent.
   */
  async #rebase({ base, tree, commit }: ChangeSet, newBase: string): Promise<MergeResult> {
    if (newBase === base) return { tree, conflicts: [] };
    const reparented = await this.#repository.createUnsignedCommit(`${newBase}^{tree}`, base, "Rebase\n");
    return this.#repository.mergeCommits(reparented, commit);
  }

  /** Undefined if the change set has to be rebased again. */
  async #checkAndMerge<Results, Failure>(
    entry: MergeQueueEntry,
    request: MergeRequest<Results, Failure>,
  ): Promise<MergeOutcome<Results, Failure> | undefined> {
    const { commit, base, invalidation } = entry;
    const signal = AbortSignal.any([request.signal, invalidation.signal]);
    try {
      const results = await request.checkCommit(commit, signal);
      signal.throwIfAborted();
      // The entries behind it contain the cause of the failure, whether that is in this entry or in one ahead.
      if (request.findFailure(results) !== undefined) this.#invalidateFrom(this.#entries.indexOf(entry) + 1);
      for (let head = this.#entries[0]; head && head !== entry; head = this.#entries[0])
        await raceWithSignal(head.removal.promise, signal);
      if (request.findFailure(results) === undefined) await this.#waitUntilNotCheckedOut(request);
      signal.throwIfAborted();
      const failure = request.findFailure(results);
      if (failure !== undefined) return { kind: "failed", commit, base, failure };
      request.recordIntent(commit, results);
      this.#tip = await this.#compareAndSwap(entry);
      if (this.#tip !== commit) return undefined;
      this.#entries.shift();
      return { kind: "landed", commit, base, results };
    } catch (error) {
      if (invalidation.signal.aborted && !request.signal.aborted) return undefined;
      throw error;
    } finally {
      if (this.#entries.includes(entry)) this.#invalidateFrom(this.#entries.indexOf(entry));
      entry.removal.resolve();
    }
  }

  #invalidateFrom(index: number): void {
    for (const entry of this.#entries.splice(index)) entry.invalidation.abort();
  }

  /** This can take hours. */
  async #waitUntilNotCheckedOut({ onBlocked, signal }: MergeRequest<unknown, unknown>): Promise<void> {
    const worktreePath = this.#repository.findWorktreeForRef(this.#ref);
    if (worktreePath === undefined) return;
    onBlocked(`the branch is checked out in ${worktreePath}. Switch to another branch there`);
    while (this.#repository.findWorktreeForRef(this.#ref)) await raceWithSignal(sleep(POLL_INTERVAL_MS), signal);
  }

  /** Moves the branch from `base` to `commit`. Returns its tip, which is another commit if someone else has moved it. */
  async #compareAndSwap({ commit, base }: MergeQueueEntry): Promise<string> {
    const args = ["update-ref", "-m", "pi-swarm", this.#ref, commit, base];
    for (let retryCount = 0; ; retryCount++) {
      const { exitCode, stderr } = await this.#repository.git.runUnchecked(args);
      const tip = exitCode === 0 ? commit : await this.#repository.resolveCommit(this.#ref);
      if (tip !== undefined && tip !== base) return tip;
      if (tip === undefined || retryCount === MAX_REF_LOCK_RETRIES)
        throw new GitError(`git could not advance ${this.#ref} to ${commit}: ${stderr}`);
      await sleep(POLL_INTERVAL_MS);
    }
  }
}
