const MONEY_SOURCE = `/** Converts a price such as "12.50" to integer cents. */
export function parseCents(text) {
  return Math.round(Number(text) * 100);
}
`;

export const EPIC = {
  title: "Print receipts for a shopping cart",
  files: { "src/money.js": MONEY_SOURCE },
  todos: [
    {
      name: "money",
      path: "src/money.js",
      title: "Add formatCents",
      body: 'Add and export `formatCents(cents)` in src/money.js, and keep `parseCents` as it is. It returns a dollar sign and the amount with two decimals: `formatCents(1250)` is `"$12.50"`. `cents` is never negative.',
      imports: 'import { formatCents, parseCents } from "../src/money.js";',
      visible: [
        ["formatCents(1250)", '"$12.50"'],
        ["formatCents(300)", '"$3.00"'],
        ['parseCents("12.50")', "1250"],
      ],
      hidden: [
        ["formatCents(5)", '"$0.05"'],
        ["formatCents(0)", '"$0.00"'],
        ['parseCents("19.99")', "1999"],
      ],
      solution: `${MONEY_SOURCE}\nexport function formatCents(cents) {\n  return "$" + (cents / 100).toFixed(2);\n}\n`,
    },
    {
      name: "cart",
      path: "src/cart.js",
      title: "Add getSubtotal",
      body: 'Create the ES module src/cart.js that exports `getSubtotal(items)`. Each item looks like `{ price: "2.50", quantity: 2 }`. Return the sum of price times quantity in cents, or 0 for no items. Convert each price to cents with `parseCents(text)`, a named export of `./money.js`.',
      imports: 'import { getSubtotal } from "../src/cart.js";',
      visible: [
        ['getSubtotal([{ price: "2.50", quantity: 2 }])', "500"],
        ['getSubtotal([{ price: "1.00", quantity: 1 }, { price: "0.25", quantity: 4 }])', "200"],
      ],
      hidden: [
        ["getSubtotal([])", "0"],
        ['getSubtotal([{ price: "19.99", quantity: 3 }, { price: "5", quantity: 0 }])', "5997"],
      ],
      solution: `import { parseCents } from "./money.js";

export function getSubtotal(items) {
  return items.reduce((sum, item) => sum + parseCents(item.price) * item.quantity, 0);
}
`,
    },
    {
      name: "total",
      path: "src/total.js",
      dependencies: ["cart"],
      title: "Add getTotal",
      body: "Create the ES module src/total.js that exports `getTotal(items, discountPercent)`. Get the subtotal in cents from `getSubtotal(items)`, a named export of `./cart.js`. Reduce it by `discountPercent` percent, and return the result rounded with `Math.round`. `discountPercent` defaults to 0.",
      imports: 'import { getTotal } from "../src/total.js";',
      visible: [
        ['getTotal([{ price: "10.00", quantity: 2 }], 25)', "1500"],
        ['getTotal([{ price: "10.00", quantity: 1 }], 0)', "1000"],
      ],
      hidden: [
        ['getTotal([{ price: "0.99", quantity: 1 }], 10)', "89"],
        ['getTotal([{ price: "4.00", quantity: 1 }])', "400"],
        ['getTotal([{ price: "4.00", quantity: 1 }], 100)', "0"],
      ],
      solution: `import { getSubtotal } from "./cart.js";

export function getTotal(items, discountPercent = 0) {
  return Math.round(getSubtotal(items) * (1 - discountPercent / 100));
}
`,
    },
    {
      name: "receipt",
      path: "src/receipt.js",
      dependencies: ["money", "total"],
      title: "Add formatReceipt",
      body: 'Create the ES module src/receipt.js that exports `formatReceipt(items, discountPercent)`. Each item has a `name` and a `quantity`. Return one line per item, such as `2 x Tea`, and then a last line such as `Total: $5.00`, joined with `"\\n"`. `getTotal(items, discountPercent)` from `./total.js` gives the total in cents, and `formatCents(cents)` from `./money.js` turns it into `$5.00`. Both are named exports.',
      imports: 'import { formatReceipt } from "../src/receipt.js";',
      visible: [['formatReceipt([{ name: "Tea", price: "2.50", quantity: 2 }], 0)', '"2 x Tea\\nTotal: $5.00"']],
      hidden: [
        ["formatReceipt([], 0)", '"Total: $0.00"'],
        [
          'formatReceipt([{ name: "A", price: "1", quantity: 1 }, { name: "B", price: "3", quantity: 3 }], 50)',
          '"1 x A\\n3 x B\\nTotal: $5.00"',
        ],
      ],
      solution: `import { formatCents } from "./money.js";
import { getTotal } from "./total.js";

export function formatReceipt(items, discountPercent) {
  const lines = items.map((item) => item.quantity + " x " + item.name);
  return [...lines, "Total: " + formatCents(getTotal(items, discountPercent))].join("\\n");
}
`,
    },
  ],
};
