import { expect, test } from "vitest";
import { readModes, updateModes } from "../../orchestrator/models/modes.ts";
import { asUser } from "../settings/user.ts";

test("the project's file replaces the user's, for reading and writing", async () => {
  const fixture = asUser();
  const userModes = await updateModes(fixture.repo, (modes) => modes.set("user", { thinkingLevel: "max" }));
  expect(JSON.parse(fixture.readFile(userModes.file))).toEqual({
    version: 1,
    currentMode: "default",
    modes: { user: { thinkingLevel: "max" } },
  });
  fixture.writeFile(".pi/modes.json", { modes: { project: {} } });
  const projectModes = await updateModes(fixture.repo, (modes) => modes.set("added", {}));
  expect([projectModes.isFromProject, ...projectModes.modes.keys()]).toEqual([true, "project", "added"]);
  expect(readModes()).toEqual(userModes);
});

test("concurrent updates are all applied, and unknown keys are preserved", async () => {
  const fixture = asUser();
  const file = fixture.writeUser("modes.json", { extra: 1, modes: { a: { icon: "x" } } });
  await Promise.all(
    ["b", "c"].map((name) => updateModes(fixture.repo, (modes) => modes.set(name, { ...modes.get("a") }))),
  );
  expect(JSON.parse(fixture.readFile(file))).toEqual({
    extra: 1,
    modes: { a: { icon: "x" }, b: { icon: "x" }, c: { icon: "x" } },
  });
});

test.each([
  ['{"modes": {', "is not valid JSON"],
  ['{"modes": ["plan"]}', "If another extension owns this file"],
  ['{"plan": {"model": "x"}}', "If another extension owns this file"],
  ['{"modes": {"a": {"thinkingLevel": "hard"}}}', "modes.a.thinkingLevel"],
])("the malformed file %s is reported and not modified", async (text, expectedMessage) => {
  const fixture = asUser();
  const file = fixture.writeUser("modes.json", text);
  await expect(updateModes(fixture.repo, (modes) => modes.set("a", {}))).rejects.toThrow(expectedMessage);
  expect(fixture.readFile(file)).toBe(text);
});
