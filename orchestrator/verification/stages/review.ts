/** The stage in which the reviewer's model reads the diff. Only a valid result without blocking findings passes. */
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import type { ConversationFactory } from "../../child/conversation-factory.ts";
import type { PromptContext, ResultParser, TextTask } from "../../child/conversation-options.ts";
import { replacePath } from "../../child/prompts/task-prompt.ts";
import { CHARS_PER_TOKEN } from "../../child/protocol.ts";
import { parseJsonReply } from "../../child/replies/json.ts";
import {
  formatFindings,
  getBlockingFindings,
  getReviewJsonSchema,
  parseReview,
  type Review,
} from "../../child/results/review.ts";
import type { ChangeSet } from "../../git/worktree.ts";
import type { EmitEvent } from "../../journal/events.ts";
import type { Role } from "../../models/roles.ts";
import { formatCount, formatList, toSingleLine, truncateMiddle } from "../../system/text.ts";
import type { Todo } from "../../todos/todo.ts";
import type { Stage } from "../submission.ts";

export interface ReviewOptions {
  readonly role: Role;
  readonly checkout: string;
  readonly sessionsDirectory: string;
  readonly createConversation: ConversationFactory;
  readonly getAncestors: (todoId: string) => readonly Todo[];
  readonly emit: EmitEvent;
}

/** The fraction of the context window for each part of the prompt. */
const CONTEXT_SHARES = { ancestors: 0.06, todo: 0.1, diff: 0.35 };
/** A reviewer's failure is not caused by the coder, so the review is retried. */
const MAX_CONVERSATIONS = 2;
const MAX_NOTES = 3;
const MAX_FEEDBACK_CHARS = 3500;

const parseReviewResult: ResultParser<Review> = (args) => {
  const parsed = parseReview(args);
  return parsed.kind === "review" ? { result: parsed.review } : { problem: `${parsed.reason}.` };
};

const REVIEW_TEXT_TASK: TextTask<Review> = {
  getFormat: () => ({ jsonSchema: getReviewJsonSchema(), maxTokens: 2048 }),
  parseReply: (text) => parseReviewResult(parseJsonReply(text)),
};

export function createReviewStage(options: ReviewOptions): Stage {
  const { role, checkout, sessionsDirectory, createConversation, getAncestors, emit } = options;
  return async (candidate, { workspace, sessions, observer, signal, getTodo, beforeRequest }) => {
    const { changeSet } = candidate;
    const { id } = getTodo();
    const { base, commit } = changeSet;
    const diff = await workspace.worktree.git.run(["diff-tree", "-p", "-M", "--no-ext-diff", base, commit]);
    const buildPrompt = ({ contextTokens }: PromptContext): string =>
      formatReviewPrompt({ todo: getTodo(), ancestors: getAncestors(id), changeSet, diff, checkout }, contextTokens);

    return sessions.withRole(role, async (inferenceSession) => {
      for (let conversationCount = 1; ; conversationCount++) {
        const sessionFile = join(sessionsDirectory, `${id}-review-${randomBytes(3).toString("hex")}.jsonl`);
        const outcome = await createConversation({
          taskKind: "review",
          workspace,
          inferenceSession,
          sessionFile,
          resultParsers: { review: parseReviewResult },
          textTask: REVIEW_TEXT_TASK,
          observer,
          beforeRequest,
        }).runUntilResult(buildPrompt, signal);
        if (outcome.kind === "failed") {
          if (conversationCount < MAX_CONVERSATIONS) continue;
          const reason = `the reviewer gave no clear answer: ${outcome.reason}`;
          return { kind: "unproven", reason, feedback: reason, repairState: changeSet };
        }
        const findings = getBlockingFindings(outcome.result);
        emit({ type: "reviewed", todo: id, findings: findings.length, session: sessionFile });
        if (findings.length === 0)
          return { ...candidate, warnings: [...candidate.warnings, ...formatNotes(outcome.result)] };
        return {
          kind: "review",
          reason: `the reviewer found ${formatCount(findings.length, "problem")}`,
          feedback: `A reviewer found:\n${truncateMiddle(formatFindings(findings), MAX_FEEDBACK_CHARS)}`,
          repairState: changeSet,
        };
      }
    });
  };
}

interface ReviewPrompt {
  readonly todo: Todo;
  readonly ancestors: readonly Todo[];
  readonly changeSet: ChangeSet;
  readonly diff: string;
  readonly checkout: string;
}

function formatReviewPrompt(
  { todo, ancestors, changeSet, diff, checkout }: ReviewPrompt,
  contextTokens: number,
): string {
  const truncate = (text: string, part: keyof typeof CONTEXT_SHARES): string =>
    truncateMiddle(text, Math.floor(contextTokens * CHARS_PER_TOKEN * CONTEXT_SHARES[part]));
  const ancestorText = ancestors.map(({ title, body }) => `# Part of: ${toSingleLine(title)}\n${body}`).join("\n\n");
  const todoText = `# Review the work on this todo: ${toSingleLine(todo.title)}\n${truncate(todo.body, "todo")}`;
  const task = replacePath(`${truncate(ancestorText, "ancestors")}\n\n${todoText}`.trim(), checkout, ".");
  const paths = changeSet.changes.map(({ path }) => path);
  return `${task}\n\n# Changed files\n${formatList(paths, 50)}\n\n# Diff\n${truncate(diff, "diff")}`;
}

/** Notes are for the user, and do not block: for example, that a migration is needed. */
function formatNotes({ notes }: Review): string[] {
  const lines = notes.map((note) => toSingleLine(note, 300).replace(/\.$/, "")).filter(Boolean);
  return lines.slice(0, MAX_NOTES).map((note) => `the reviewer notes: ${note}`);
}
