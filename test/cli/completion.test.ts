// Tests the completion candidates. test/release/shells.test.ts tests the scripts in real shells.
import { expect, test } from "vitest";
import { COMMANDS } from "../../orchestrator/cli/command-registry.ts";
import { writeEpic } from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";

test("the candidates come from the command definitions and the todo store", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: { title: "Two\nlines \u001b[31m", status: "closed" } });
  const runCompletion = async (commandLine) =>
    (await fixture.runCli(["completion", "bash", "--", ...commandLine.split(" ")])).stdout;
  const todoIds = ["TODO-61000000", "TODO-e91c0000"];
  const expectedByLine = {
    "": [...Object.keys(COMMANDS), "help"],
    "--ver": ["--version"],
    "run --max-t": ["--max-time", "--max-tokens"],
    "run --jobs 2 ": todoIds,
    "run --single-model ": [],
    "run TODO-e91c0000 ": [],
    "plan ": todoIds,
    "todo re": ["release", "reopen"],
    "todo close TODO-e91c0000 ": todoIds,
    "todo add Title --parent e9": ["e91c0000"],
    "todo list --filter rea": ["ready"],
    "nonsense ": [],
  };
  for (const [commandLine, expected] of Object.entries(expectedByLine)) {
    expect(((await runCompletion(commandLine)).match(/^\S+/gm) ?? []).sort(), commandLine).toEqual(expected.toSorted());
  }
  expect(await runCompletion("run TODO-6")).toBe("TODO-61000000\t(closed) Two lines");
});

test("an unsupported shell exits 2, and lists the supported shells", async () => {
  expect(await createFixture().runCli(["completion", "csh"])).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("zsh"),
  });
});
