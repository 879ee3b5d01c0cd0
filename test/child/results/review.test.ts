import { expect, test } from "vitest";
import { formatFindings, getBlockingFindings, parseReview } from "../../../orchestrator/child/results/review.ts";

const createFinding = (priority, fields) => ({ priority, file: "a.ts", problem: "Wrong", ...fields });

test.each([
  [undefined, "review: "],
  ["Looks good to me", "review: "],
  [{ verdict: "correct" }, "findings: "],
  [{ verdict: "fine", findings: [] }, "verdict: "],
  [{ verdict: "needs attention", findings: [] }, "at least one finding"],
  [{ verdict: "correct", findings: [createFinding("P1", { problem: " " })] }, "findings.0.problem: "],
])("parseReview rejects %j", (args, expectedReason) => {
  expect(parseReview(args)).toEqual({ kind: "unclear", reason: expect.stringContaining(expectedReason) });
});

test("findings of priority P0 to P2 block a review whose verdict is correct", () => {
  const findings = ["P0", "P1", "P2", "P3"].map((priority) => createFinding(priority));
  const { review } = parseReview({ verdict: "correct", findings });
  expect(getBlockingFindings(review)).toEqual(findings.slice(0, 3));
});

test("formatFindings sorts by priority, and prints one line without control characters for each finding", () => {
  const findings = [createFinding("P2"), createFinding("P0", { line: 7, problem: "Loses\n\x1b[31mdata" })];
  expect(formatFindings(findings)).toBe("- [P0] a.ts:7 Loses data\n- [P2] a.ts Wrong");
});
