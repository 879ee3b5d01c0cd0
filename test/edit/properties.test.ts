import { structuredPatch } from "diff";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { createEditFixture, createPatchInput } from "./fixture.ts";

const PROPERTY_OPTIONS = { seed: 7, numRuns: 300 };
const specialLineArbitrary = fc.constantFrom(
  "",
  " ",
  "  x",
  "\tx",
  "x ",
  "}",
  "+x",
  "-x",
  "@@",
  "*** End Patch",
  "```",
  "“é” 😀",
);
const lineArbitrary = fc.oneof(specialLineArbitrary, fc.string({ maxLength: 6 }));
const encodingArbitrary = fc.record({ bom: fc.constantFrom("", "\uFEFF"), ending: fc.constantFrom("\n", "\r\n") });
const joinLines = (lines, { bom = "", ending = "\n" } = {}) => bom + lines.map((text) => text + ending).join("");

/** Two versions of a file that share some of their lines. */
const versionPairArbitrary = fc
  .array(fc.tuple(lineArbitrary, fc.constantFrom("both", "both", "both", "old", "new")), {
    minLength: 1,
    maxLength: 30,
    size: "max",
  })
  .map((lines) =>
    ["new", "old"].map((excludedVersion) =>
      lines.filter(([, version]) => version !== excludedVersion).map(([text]) => text),
    ),
  )
  .filter(([before, after]) => before.length > 0 && joinLines(before) !== joinLines(after));

function createHunkLines(before, after, contextLineCount) {
  const { hunks } = structuredPatch("", "", joinLines(before), joinLines(after), "", "", { context: contextLineCount });
  return hunks.flatMap(({ lines }) => ["@@", ...lines]);
}

test("a generated patch reproduces its target, or is rejected until it has enough context", () =>
  fc.assert(
    fc.asyncProperty(versionPairArbitrary, encodingArbitrary, async ([before, after], encoding) => {
      using fixture = createEditFixture({ f: joinLines(before, encoding) });
      const applyPatch = (contextLineCount) =>
        fixture.runEdit(createPatchInput("*** Update File: f", ...createHunkLines(before, after, contextLineCount)));
      await applyPatch(1).catch((error) => {
        expect(error.message).toContain("Add lines around it");
        return applyPatch(before.length);
      });
      expect(fixture.readFiles()).toEqual({ f: joinLines(after, encoding) });
    }),
    PROPERTY_OPTIONS,
  ));

test("replacing unique text changes that text and nothing else", () =>
  fc.assert(
    fc.asyncProperty(
      fc.array(fc.tuple(lineArbitrary, lineArbitrary, lineArbitrary), { minLength: 1 }),
      encodingArbitrary,
      async (parts, encoding) => {
        const edits = parts.map(([, oldLine, text], index) => ({
          oldText: `«${index}\n${oldLine}»`,
          newText: `${text}\n${index}`,
        }));
        const buildFileText = (field) =>
          joinLines(
            parts.flatMap(([unchangedText], index) => (unchangedText + edits[index][field]).split("\n")),
            encoding,
          );
        using fixture = createEditFixture({ f: buildFileText("oldText") });
        await fixture.runEdit({ path: "f", edits: edits.toReversed() });
        expect(fixture.readFiles()).toEqual({ f: buildFileText("newText") });
      },
    ),
    PROPERTY_OPTIONS,
  ));

test("a batch with one invalid operation at any position changes nothing", () => {
  const invalidSectionArbitrary = fc.constantFrom(
    ["*** Update File: existing", "-absent"],
    ["*** Delete File: absent"],
    ["*** Add File: existing", "+x"],
    ["*** Add File: existing/below", "+x"],
  );
  const operationsArbitrary = fc.array(
    fc.tuple(versionPairArbitrary, fc.constantFrom("update", "move", "add", "delete")),
    {
      minLength: 1,
      maxLength: 4,
    },
  );
  return fc.assert(
    fc.asyncProperty(
      operationsArbitrary,
      invalidSectionArbitrary,
      fc.nat(4),
      async (operations, invalidSection, invalidIndex) => {
        const files = {
          existing: "existing\n",
          ...Object.fromEntries(operations.map(([[before]], index) => [`f${index}`, joinLines(before)])),
        };
        const sections = operations.map(([[before, after], action], index) => {
          const hunks = createHunkLines(before, after, before.length);
          return {
            update: [`*** Update File: f${index}`, ...hunks],
            move: [`*** Update File: f${index}`, `*** Move to: moved/f${index}`, ...hunks],
            add: [`*** Add File: added/f${index}`, "+new"],
            delete: [`*** Delete File: f${index}`],
          }[action];
        });
        using fixture = createEditFixture(files);
        await expect(
          fixture.runEdit(createPatchInput(...sections.toSpliced(invalidIndex, 0, invalidSection).flat())),
        ).rejects.toThrow();
        expect(fixture.readFiles()).toEqual(files);
        await fixture.runEdit(createPatchInput(...sections.flat()));
        expect(fixture.readFiles()).not.toEqual(files);
      },
    ),
    { ...PROPERTY_OPTIONS, numRuns: 100 },
  );
});
