/** Renders a tool call as one line in Pi's transcript. */
import type { Theme } from "@earendil-works/pi-coding-agent";
import { Text } from "@earendil-works/pi-tui";
import { toSingleLine } from "../../orchestrator/system/text.ts";

const MAX_SUBJECT_CHARS = 200;

export function renderToolCall(theme: Theme, toolName: string, subject: string): Text {
  const styledSubject = theme.fg("accent", toSingleLine(subject, MAX_SUBJECT_CHARS));
  return new Text(`${theme.fg("toolTitle", theme.bold(toolName))} ${styledSubject}`, 0, 0);
}
