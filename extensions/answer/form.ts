/** The /answer form: shows one question at a time above an editor, then a confirmation page. */
import { getSelectListTheme, type Theme } from "@earendil-works/pi-coding-agent";
import { type Component, Editor, type Focusable, matchesKey, type TUI, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import { sanitizeText } from "../../orchestrator/system/text.ts";
import type { Question } from "./questions.ts";

export class AnswerForm implements Component, Focusable {
  focused = false;
  readonly #tui: TUI;
  readonly #theme: Theme;
  readonly #questions: readonly Question[];
  readonly #answers: string[];
  readonly #onDone: (shouldSend: boolean) => void;
  readonly #editor: Editor;
  /** Index into `#questions`. The value `#questions.length` selects the confirmation page. */
  #questionIndex = 0;

  /** Writes to `answers` on each navigation, so that the caller can save a draft if the form is cancelled. */
  constructor(
    tui: TUI,
    theme: Theme,
    questions: readonly Question[],
    answers: string[],
    onDone: (shouldSend: boolean) => void,
  ) {
    this.#tui = tui;
    this.#theme = theme;
    this.#questions = questions;
    this.#answers = answers;
    this.#onDone = onDone;
    this.#editor = new Editor(tui, {
      borderColor: (text) => theme.fg("border", text),
      selectList: getSelectListTheme(),
    });
    this.#editor.setText(answers[0] ?? "");
    this.#editor.onSubmit = (text) => this.#saveAnswerAndNavigate(1, text);
  }

  handleInput(data: string): void {
    if (matchesKey(data, "escape") || matchesKey(data, "ctrl+c")) {
      this.#saveAnswerAndNavigate(0);
      this.#onDone(false);
    } else if (matchesKey(data, "tab")) this.#saveAnswerAndNavigate(1);
    else if (matchesKey(data, "shift+tab")) this.#saveAnswerAndNavigate(-1);
    else if (this.#questions[this.#questionIndex]) this.#editor.handleInput(data);
    else if (matchesKey(data, "enter")) this.#onDone(true);
    this.#tui.requestRender();
  }

  render(width: number): string[] {
    const theme = this.#theme;
    const wrapLines = (...lines: string[]): string[] =>
      lines.filter(Boolean).flatMap((line) => wrapTextWithAnsi(line, width));
    const questionCount = this.#questions.length;
    const progressMarkers = this.#answers.map((answer, index) =>
      theme.fg(index === this.#questionIndex ? "accent" : "dim", answer.trim() ? "●" : "○"),
    );
    const currentQuestion = this.#questions[this.#questionIndex];
    if (!currentQuestion) {
      const answeredCount = this.#answers.filter((answer) => answer.trim()).length;
      const keyHint = theme.fg("dim", "Enter send · Shift+Tab back · Esc keep as a draft");
      return wrapLines(
        progressMarkers.join(" "),
        theme.bold(`Send the answers? ${answeredCount} of ${questionCount} answered.`),
        keyHint,
      );
    }
    this.#editor.focused = this.focused;
    const context = currentQuestion.context ? theme.fg("muted", sanitizeText(currentQuestion.context)) : "";
    return [
      ...wrapLines(
        `${progressMarkers.join(" ")}  Question ${this.#questionIndex + 1} of ${questionCount}`,
        theme.bold(sanitizeText(currentQuestion.question)),
        context,
      ),
      ...this.#editor.render(width),
      ...wrapLines(theme.fg("dim", "Enter next · Shift+Enter new line · Tab/Shift+Tab move · Esc keep as a draft")),
    ];
  }

  invalidate(): void {
    this.#editor.invalidate();
  }

  #saveAnswerAndNavigate(indexOffset: number, answer: string = this.#editor.getExpandedText()): void {
    if (this.#questions[this.#questionIndex]) this.#answers[this.#questionIndex] = answer;
    this.#questionIndex = Math.max(0, Math.min(this.#questions.length, this.#questionIndex + indexOffset));
    this.#editor.setText(this.#answers[this.#questionIndex] ?? "");
  }
}
