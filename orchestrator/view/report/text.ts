/** Formats the report as plain text. */
import prettyMs from "pretty-ms";
import { formatCount, toSingleLine } from "../../system/text.ts";
import { formatTodoId } from "../../todos/todo.ts";
import { describeActionItem, formatSection, formatStatusHeader } from "../status-text.ts";
import { describeUsage, groupActionItems, type ReportData, type TodoReport } from "./data.ts";

export function formatTextReport(report: ReportData): string[] {
  const actionItemLines = groupActionItems(report).flatMap(({ firstItem, items, suggestedCommand }) => [
    ...items.map(({ todo, title }) => `${formatTodoId(todo)} ${toSingleLine(title, 100)}`),
    `  ${describeActionItem(firstItem)}`,
    `  $ ${suggestedCommand}`,
  ]);
  return [
    ...formatStatusHeader(report),
    describeUsage(report.usage),
    ...formatSection("Needs you", actionItemLines),
    ...formatSection("Todos", report.todos.flatMap(formatTodoReport)),
    ...(report.nextSteps.length > 0 ? ["", ...report.nextSteps] : []),
  ];
}

function formatTodoReport({ id, title, depth, detail, attempts, checks, usage, ref }: TodoReport): string[] {
  const checkLines = [...Map.groupBy(checks, ({ command }) => command)].map(([command, results]) => {
    const { passed, durationMs = 0 } = results.at(-1) ?? {};
    const failureCount = results.slice(0, -1).filter((result) => !result.passed).length;
    const failureSuffix = failureCount > 0 ? `, after ${formatCount(failureCount, "failure")}` : "";
    return `check \`${toSingleLine(command, 120)}\`: ${passed ? "passed" : "failed"} in ${prettyMs(durationMs)}${failureSuffix}`;
  });
  const details = [
    ...attempts.map(({ attempt, role, model, outcome }) =>
      toSingleLine(`attempt ${attempt} (${role}, ${model}): ${outcome}`),
    ),
    ...checkLines,
    ...(usage.requests > 0 ? [describeUsage(usage)] : []),
    ...(ref ? [`changes saved at ${ref}`] : []),
  ];
  const lines = [
    `${formatTodoId(id)} ${toSingleLine(title, 100)} [${detail}]`,
    ...details.map((line) => `    ${line}`),
  ];
  return lines.map((line) => "  ".repeat(depth) + line);
}
