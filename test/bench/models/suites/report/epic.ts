const TIME_SOURCE = `/** Converts a clock time such as "09:30" to minutes since midnight. */
export function parseClock(text) {
  const [hours, minutes] = text.split(":").map(Number);
  return hours * 60 + minutes;
}
`;

export const EPIC = {
  title: "Summarize a timesheet by project",
  files: { "src/time.js": TIME_SOURCE },
  todos: [
    {
      name: "time",
      path: "src/time.js",
      title: "Add formatDuration",
      body: 'Add and export `formatDuration(minutes)` in src/time.js, and keep `parseClock` as it is. It returns the whole hours and the remaining minutes, always both, with the minutes padded to two digits: `formatDuration(125)` is `"2h 05m"`.',
      imports: 'import { formatDuration, parseClock } from "../src/time.js";',
      visible: [
        ["formatDuration(125)", '"2h 05m"'],
        ["formatDuration(90)", '"1h 30m"'],
        ['parseClock("09:30")', "570"],
      ],
      hidden: [
        ["formatDuration(0)", '"0h 00m"'],
        ["formatDuration(1500)", '"25h 00m"'],
        ['parseClock("00:07")', "7"],
      ],
      solution: `${TIME_SOURCE}
export function formatDuration(minutes) {
  return Math.floor(minutes / 60) + "h " + String(minutes % 60).padStart(2, "0") + "m";
}
`,
    },
    {
      name: "entry",
      path: "src/entry.js",
      title: "Add parseEntry",
      body: 'Create the ES module src/entry.js that exports `parseEntry(line)`. A line has a start time, an end time and a one-word project, separated by single spaces: `"09:00 10:30 website"`. Return `{ project, minutes }`, where `minutes` is the end minus the start. `parseClock(text)`, a named export of `./time.js`, converts a time to minutes.',
      imports: 'import { parseEntry } from "../src/entry.js";',
      visible: [['parseEntry("09:00 10:30 website")', '{ project: "website", minutes: 90 }']],
      hidden: [
        ['parseEntry("13:45 14:05 api")', '{ project: "api", minutes: 20 }'],
        ['parseEntry("08:00 08:00 Docs")', '{ project: "Docs", minutes: 0 }'],
      ],
      solution: `import { parseClock } from "./time.js";

export function parseEntry(line) {
  const [start, end, project] = line.split(" ");
  return { project, minutes: parseClock(end) - parseClock(start) };
}
`,
    },
    {
      name: "sheet",
      path: "src/sheet.js",
      dependencies: ["entry"],
      title: "Add parseSheet",
      body: "Create the ES module src/sheet.js that exports `parseSheet(text)`. Split `text` into lines and trim each one. Skip empty lines and lines that start with `#`. Return an array with `parseEntry(line)` for each remaining line. `parseEntry` is a named export of `./entry.js`.",
      imports: 'import { parseSheet } from "../src/sheet.js";',
      visible: [
        ['parseSheet("# Monday\\n09:00 10:00 api\\n")', '[{ project: "api", minutes: 60 }]'],
        ['parseSheet("09:00 10:00 api\\n10:00 10:15 docs").length', "2"],
      ],
      hidden: [
        ['parseSheet("")', "[]"],
        ['parseSheet("  # note\\n   \\n  09:00 09:10 api  ")', '[{ project: "api", minutes: 10 }]'],
      ],
      solution: `import { parseEntry } from "./entry.js";

export function parseSheet(text) {
  const lines = text.split("\\n").map((line) => line.trim());
  return lines.filter((line) => line && !line.startsWith("#")).map((line) => parseEntry(line));
}
`,
    },
    {
      name: "totals",
      path: "src/totals.js",
      title: "Add sumByProject",
      body: 'Create the ES module src/totals.js that exports `sumByProject(entries)`. Each entry looks like `{ project: "api", minutes: 30 }`. Return a plain object that maps each project to the sum of its minutes, such as `{ api: 30 }`.',
      imports: 'import { sumByProject } from "../src/totals.js";',
      visible: [['sumByProject([{ project: "api", minutes: 30 }, { project: "api", minutes: 15 }])', "{ api: 45 }"]],
      hidden: [
        ["sumByProject([])", "{}"],
        [
          'sumByProject([{ project: "a", minutes: 1 }, { project: "b", minutes: 0 }, { project: "a", minutes: 2 }])',
          "{ a: 3, b: 0 }",
        ],
      ],
      solution: `export function sumByProject(entries) {
  const totals = {};
  for (const { project, minutes } of entries) totals[project] = (totals[project] ?? 0) + minutes;
  return totals;
}
`,
    },
    {
      name: "summary",
      path: "src/summary.js",
      dependencies: ["time", "sheet", "totals"],
      title: "Add formatSummary",
      body: 'Create the ES module src/summary.js that exports `formatSummary(text)`. Return one line per project, such as `api: 1h 30m`, sorted by project name and joined with `"\\n"`. Use these named exports: `parseSheet(text)` from `./sheet.js` returns the entries, `sumByProject(entries)` from `./totals.js` returns an object such as `{ api: 90 }`, and `formatDuration(minutes)` from `./time.js` returns `1h 30m`.',
      imports: 'import { formatSummary } from "../src/summary.js";',
      visible: [['formatSummary("09:00 10:30 api\\n11:00 11:05 docs")', '"api: 1h 30m\\ndocs: 0h 05m"']],
      hidden: [
        ['formatSummary("")', '""'],
        ['formatSummary("09:00 10:00 web\\n10:00 10:20 api\\n11:00 12:00 web")', '"api: 0h 20m\\nweb: 2h 00m"'],
      ],
      solution: `import { parseSheet } from "./sheet.js";
import { formatDuration } from "./time.js";
import { sumByProject } from "./totals.js";

export function formatSummary(text) {
  const totals = sumByProject(parseSheet(text));
  return Object.keys(totals).sort().map((project) => project + ": " + formatDuration(totals[project])).join("\\n");
}
`,
    },
  ],
};
