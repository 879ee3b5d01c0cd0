// Prints the benchmark's results as Markdown tables.

export const formatMilliseconds = (ms) => `${ms.toFixed(0)} ms`;
export const formatMegabytes = (bytes) => `${(bytes / 1e6).toFixed(0)} MB`;
export const formatSeconds = (ms) => `${(ms / 1000).toFixed(1)} s`;
export const times = (ratio) => `${ratio.toFixed(2)}x`;
export const percent = (ratio) => `${(100 * ratio).toFixed(0)}%`;

export function atLeast(label, value, target, format) {
  return [label, format(value), `at least ${format(target)}`, value >= target ? "met" : "MISSED"];
}

export function atMost(label, value, target, format) {
  return [label, format(value), `at most ${format(target)}`, value <= target ? "met" : "MISSED"];
}

export function printRuns(runs) {
  printTable(
    ["Contender", "Jobs", "Wall time", "GPU time", "GPU busy", "Prefilled tokens", "Requests", "Swaps"],
    runs.map((run) => [
      run.name,
      `${run.jobs ?? "default"}`,
      formatSeconds(run.wallMs),
      formatSeconds(run.gpuMs),
      percent(run.busyRatio),
      ...[run.prefilledTokens, run.requests, run.swaps].map((count) => count.toLocaleString("en")),
    ]),
  );
}

export function printTargets(targets) {
  printTable(["Measure", "Result", "Target", "Verdict"], targets);
}

function printTable(header, rows) {
  if (rows.length === 0) return;
  const widths = header.map((_, column) => Math.max(...[header, ...rows].map((row) => row[column].length)));
  const formatRow = (cells) => `| ${cells.map((cell, column) => cell.padEnd(widths[column])).join(" | ")} |`;
  console.log(`${[header, widths.map((width) => "-".repeat(width)), ...rows].map(formatRow).join("\n")}\n`);
}
