/** Runs /answer: extracts the questions or restores a draft, prompts the user, and sends the answers. */
import { BorderedLoader, type ExtensionAPI, type ExtensionContext } from "@earendil-works/pi-coding-agent";
import { getErrorMessage, UserError } from "../../orchestrator/system/errors.ts";
import { toSingleLine } from "../../orchestrator/system/text.ts";
import { getLastAssistantMessage, getLastCustomEntryData, getMessageText } from "../shared/session-branch.ts";
import { showMessage } from "../shared/slash-commands.ts";
import { AnswerForm } from "./form.ts";
import { extractQuestions, findQuestionLines, type Question } from "./questions.ts";

interface AnswerDraft {
  /** Timestamp of the assistant message that the draft answers. */
  readonly replyMs: number;
  readonly questions: readonly Question[];
  readonly answers: readonly string[];
}

export async function runAnswer(pi: ExtensionAPI, ctx: ExtensionContext): Promise<void> {
  if (!ctx.hasUI) throw new UserError("/answer requires an interactive UI. Run Pi without --print.");
  const branch = ctx.sessionManager.getBranch();
  const reply = getLastAssistantMessage(branch);
  if (!reply) throw new UserError("There is no reply to answer yet.");
  if (!ctx.isIdle() || reply.stopReason !== "stop") throw new UserError("The last reply is incomplete.");

  const lastDraft = getLastCustomEntryData<AnswerDraft>(branch, "answer-draft");
  const draft = lastDraft?.replyMs === reply.timestamp ? lastDraft : undefined;
  const questions = draft?.questions ?? (await findQuestions(pi, ctx, getMessageText(reply)));
  if (questions === undefined) return;
  if (questions.length === 0) return showMessage(ctx, "The last reply asks no questions.");

  const answers = questions.map((_, index) => draft?.answers[index] ?? "");
  if (!(await promptForAnswers(ctx, questions, answers))) {
    pi.appendEntry<AnswerDraft>("answer-draft", { replyMs: reply.timestamp, questions, answers });
    return showMessage(ctx, "Nothing was sent. Run /answer to restore the draft.");
  }
  const formattedAnswers = questions.map(
    ({ question }, index) => `Q: ${question}\nA: ${answers[index]?.trim() || "(unanswered)"}`,
  );
  pi.sendMessage(
    { customType: "answers", content: formattedAnswers.join("\n\n"), display: true },
    { triggerTurn: true },
  );
}

/** Extracts the questions in `text`. Returns undefined if the user cancels. */
function findQuestions(pi: ExtensionAPI, ctx: ExtensionContext, text: string): Promise<Question[] | undefined> {
  const extractWithFallback = (signal?: AbortSignal): Promise<Question[] | undefined> =>
    extractQuestions(pi, ctx, text, signal).catch((error: unknown) => {
      if (signal?.aborted) return undefined;
      showMessage(
        ctx,
        `Question extraction failed: ${getErrorMessage(error)}. Using the lines that contain "?".`,
        "warning",
      );
      return findQuestionLines(text);
    });
  if (ctx.mode !== "tui") return extractWithFallback();
  return ctx.ui.custom((tui, theme, _keybindings, done) => {
    const loader = new BorderedLoader(tui, theme, "Finding the questions");
    void extractWithFallback(loader.signal).then(done);
    return loader;
  });
}

/** Writes the user's input to `answers`. Returns true if the user confirms, and false if the user cancels. */
async function promptForAnswers(
  ctx: ExtensionContext,
  questions: readonly Question[],
  answers: string[],
): Promise<boolean> {
  if (ctx.mode === "tui") {
    return ctx.ui.custom((tui, theme, _keybindings, done) => new AnswerForm(tui, theme, questions, answers, done));
  }
  for (const [index, { question, context }] of questions.entries()) {
    const answer = await ctx.ui.editor(toSingleLine(context ? `${question} (${context})` : question), answers[index]);
    if (answer === undefined) return false;
    answers[index] = answer;
  }
  return true;
}
