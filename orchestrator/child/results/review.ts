/** Parses a review, and formats its findings. An invalid review never counts as approval. */
import * as z from "zod";
import { toSingleLine } from "../../system/text.ts";

const Finding = z.object({
  priority: z.enum(["P0", "P1", "P2", "P3"]),
  file: z.string(),
  line: z.number().optional(),
  problem: z.string().trim().min(1, "say what is wrong"),
});

const Review = z
  .object({
    findings: z.array(Finding),
    verdict: z.enum(["correct", "needs attention"]),
    notes: z.array(z.string()).default([]),
  })
  .refine(({ verdict, findings }) => verdict === "correct" || findings.length > 0, {
    path: ["findings"],
    error: 'the verdict "needs attention" needs at least one finding',
  });

export type Finding = z.infer<typeof Finding>;
export type Review = z.infer<typeof Review>;

export type ParsedReview =
  { readonly kind: "review"; readonly review: Review } | { readonly kind: "unclear"; readonly reason: string };

/** Returns the schema for servers that support constrained JSON output. */
export function getReviewJsonSchema(): object {
  return z.toJSONSchema(Review, { io: "input" });
}

/** Parses the arguments of the `review` tool. The `reason` of an invalid review is sent to the model. */
export function parseReview(args: unknown): ParsedReview {
  const { data, error } = Review.safeParse(args);
  if (data) return { kind: "review", review: data };
  const issues = error.issues.map(({ path, message }) => `${path.join(".") || "review"}: ${message}`);
  return { kind: "unclear", reason: issues.join("; ") };
}

/** Ignores `verdict`, because small models report a bug and still give the verdict "correct". */
export function getBlockingFindings({ findings }: Review): Finding[] {
  return findings.filter(({ priority }) => priority !== "P3");
}

/** Formats a Markdown list, with the highest priority first. */
export function formatFindings(findings: readonly Finding[]): string {
  return findings
    .toSorted((left, right) => left.priority.localeCompare(right.priority))
    .map(({ priority, file, line, problem }) =>
      toSingleLine(`- [${priority}] ${file}${line ? `:${line}` : ""} ${problem}`),
    )
    .join("\n");
}
