import * as fc from "fast-check";
import { expect, test } from "vitest";
import { Spawner } from "../../orchestrator/git/spawner.ts";

test("arbitrary input reaches the program's stdin unchanged", async () => {
  const spawner = new Spawner({ PATH: process.env.PATH });
  const character = fc.oneof(fc.constantFrom(..."\0\n\\%'\"$`-017cs"), fc.string({ unit: "binary", maxLength: 1 }));
  const property = fc.asyncProperty(fc.string({ unit: character, maxLength: 40 }), async (text) => {
    const input = `${text}.`;
    const result = await spawner.run({ argv: ["cat"], cwd: "/", env: {}, input, timeoutMs: 10_000 });
    expect(result).toEqual({ exitCode: 0, stdout: input, stderr: "" });
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});
