/** Parses the arguments of the `report` tool, and defines the reports that the orchestrator generates. */
import * as z from "zod";
import type { ReportStatus } from "../../journal/events.ts";
import { sanitizeText, truncateMiddle } from "../../system/text.ts";
import { MAX_SUMMARY_CHARS } from "../../todos/run-notes.ts";
import type { ResultParser } from "../conversation-options.ts";

export interface Report {
  readonly status: ReportStatus;
  readonly summary: string;
}

export const INFERRED_REPORT: Report = {
  status: "done",
  summary: "The model stopped without a report. The todo's check failed before its change, and passes with it.",
};

export const ALREADY_DONE_REPORT: Report = {
  status: "no_change",
  summary: "Earlier todos did this work. The todo's check failed when the epic started, and passes now.",
};

const ReportArguments = z.object({
  status: z.enum(["done", "no_change", "blocked", "too_big"]),
  summary: z.string().transform((text) => truncateMiddle(sanitizeText(text).trim(), MAX_SUMMARY_CHARS)),
});

export const parseReport: ResultParser<Report> = (args) => {
  const { data } = ReportArguments.safeParse(args);
  return data ? { result: data } : { problem: "Give a status (done, no_change, blocked or too_big) and a summary." };
};
