export const GOALS = [
  {
    name: "strings",
    path: "src/strings.js",
    sentence:
      "In src/strings.js, add and export capitalize(text), which upper-cases the first character and keeps the rest, and countWords(text), which counts the words separated by whitespace.",
    source: `export function reverseText(text) {
  return [...text].reverse().join("");
}
`,
    imports: 'import { capitalize, countWords, reverseText } from "../src/strings.js";',
    hidden: [
      ['capitalize("hello World")', '"Hello World"'],
      ['capitalize("")', '""'],
      ['countWords("one two  three")', "3"],
      ['countWords("one")', "1"],
      ['reverseText("abc")', '"cba"'],
    ],
    addition: `export function capitalize(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
export function countWords(text) {
  return text.split(/\\s+/).filter(Boolean).length;
}
`,
  },
  {
    name: "stats",
    path: "stats.py",
    sentence:
      "In stats.py, add get_median(values), which returns the median of a non-empty list, and get_range(values), which returns its largest value minus its smallest.",
    source: `def get_mean(values):
    return sum(values) / len(values)
`,
    imports: "from stats import get_mean, get_median, get_range",
    hidden: [
      ["get_median([5, 1, 3])", "3"],
      ["get_median([4, 1, 2, 3])", "2.5"],
      ["get_range([3, -2, 7])", "9"],
      ["get_mean([1, 3])", "2"],
    ],
    addition: `import statistics
def get_median(values):
    return statistics.median(values)
def get_range(values):
    return max(values) - min(values)
`,
  },
];
