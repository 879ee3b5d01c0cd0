export const GOALS = [
  {
    name: "arrays",
    path: "src/arrays.js",
    sentence:
      "In src/arrays.js, add and export removeDuplicates(items), which keeps the first occurrence of each item, and splitIntoChunks(items, size), which returns consecutive arrays of at most size items.",
    source: `export function getLast(items) {
  return items.at(-1);
}
`,
    imports: 'import { getLast, removeDuplicates, splitIntoChunks } from "../src/arrays.js";',
    hidden: [
      ["removeDuplicates([3, 1, 3, 2, 1])", "[3, 1, 2]"],
      ["splitIntoChunks([1, 2, 3, 4, 5], 2)", "[[1, 2], [3, 4], [5]]"],
      ["splitIntoChunks([], 3)", "[]"],
      ["getLast([1, 2])", "2"],
    ],
    addition: `export function removeDuplicates(items) {
  return [...new Set(items)];
}
export function splitIntoChunks(items, size) {
  return items.length === 0 ? [] : [items.slice(0, size), ...splitIntoChunks(items.slice(size), size)];
}
`,
  },
  {
    name: "temperature",
    path: "temperature.py",
    sentence:
      "In temperature.py, add convert_to_fahrenheit(celsius) and convert_to_celsius(fahrenheit), which convert between the two scales without rounding.",
    source: `def is_freezing(celsius):
    return celsius <= 0
`,
    imports: "from temperature import convert_to_celsius, convert_to_fahrenheit, is_freezing",
    hidden: [
      ["round(convert_to_fahrenheit(37), 6)", "98.6"],
      ["round(convert_to_fahrenheit(-40), 6)", "-40"],
      ["round(convert_to_celsius(100), 3)", "37.778"],
      ["is_freezing(0)", "True"],
    ],
    addition: `def convert_to_fahrenheit(celsius):
    return celsius * 9 / 5 + 32
def convert_to_celsius(fahrenheit):
    return (fahrenheit - 32) * 5 / 9
`,
  },
  {
    name: "objects",
    path: "src/objects.js",
    sentence:
      "In src/objects.js, add and export pickKeys(object, keys), which returns a new object with only the listed keys, and omitKeys(object, keys), which returns a new object without them.",
    source: `export function isEmpty(object) {
  return Object.keys(object).length === 0;
}
`,
    imports: 'import { isEmpty, omitKeys, pickKeys } from "../src/objects.js";',
    hidden: [
      ['pickKeys({ a: 0, b: 2, c: 3 }, ["a", "c"])', "{ a: 0, c: 3 }"],
      ['omitKeys(Object.freeze({ a: 1, b: 2 }), ["a"])', "{ b: 2 }"],
      ["omitKeys({ a: 1 }, [])", "{ a: 1 }"],
      ["isEmpty({})", "true"],
    ],
    addition: `export function pickKeys(object, keys) {
  return Object.fromEntries(Object.entries(object).filter(([key]) => keys.includes(key)));
}
export function omitKeys(object, keys) {
  return Object.fromEntries(Object.entries(object).filter(([key]) => !keys.includes(key)));
}
`,
  },
  {
    name: "dates",
    path: "dates.py",
    sentence:
      "In dates.py, add is_leap_year(year), which follows the Gregorian rules, and count_days_in_year(year), which uses it to return 365 or 366.",
    source: `def get_quarter(month):
    return (month - 1) // 3 + 1
`,
    imports: "from dates import count_days_in_year, get_quarter, is_leap_year",
    hidden: [
      ["[is_leap_year(year) for year in (1900, 2000, 2023, 2024)]", "[False, True, False, True]"],
      ["count_days_in_year(2024)", "366"],
      ["count_days_in_year(2100)", "365"],
      ["get_quarter(4)", "2"],
    ],
    addition: `def is_leap_year(year):
    return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
def count_days_in_year(year):
    return 366 if is_leap_year(year) else 365
`,
  },
  {
    name: "integers",
    path: "src/integers.js",
    sentence:
      "In src/integers.js, add and export computeGcd(a, b) and computeLcm(a, b), which return the greatest common divisor and the least common multiple of two positive integers.",
    source: `export function isEven(value) {
  return value % 2 === 0;
}
`,
    imports: 'import { computeGcd, computeLcm, isEven } from "../src/integers.js";',
    hidden: [
      ["computeGcd(12, 18)", "6"],
      ["computeGcd(7, 5)", "1"],
      ["computeLcm(4, 6)", "12"],
      ["computeLcm(9, 3)", "9"],
      ["isEven(4)", "true"],
    ],
    addition: `export function computeGcd(a, b) {
  return b === 0 ? a : computeGcd(b, a % b);
}
export function computeLcm(a, b) {
  return (a * b) / computeGcd(a, b);
}
`,
  },
];
