import { join } from "node:path";
import { expect, test } from "vitest";
import { createFixture } from "../support/fixtures.ts";
import { buildExtensionArgs, serveReplies, startRpc, startTui } from "./pi.ts";

const createMode = (modelId, fields) => ({ provider: "scripted", modelId, ...fields });

const EXAMPLE_MODES = { plan: createMode("thinker", { thinkingLevel: "low", note: "mine" }), stale: createMode("old") };

async function fetchSelection(pi) {
  const { model, thinkingLevel } = await pi.sendCommand("get_state");
  return `${model.id} ${thinkingLevel}`;
}

/** `thinker` supports reasoning. `big:cloud` counts as remote, because Ollama proxies such models to its cloud. */
async function createModesFixture(files) {
  const fixture = createFixture(files);
  const { requests } = await serveReplies(fixture, { models: ["coder", "thinker", "big:cloud"] });
  const modelsPath = join(fixture.agentDir, "models.json");
  const models = JSON.parse(fixture.readFile(modelsPath));
  models.providers.scripted.models[1].reasoning = true;
  fixture.writeFile(modelsPath, models);
  const modesPath = join(fixture.agentDir, "modes.json");
  return { fixture, requests, modesPath, readSavedModes: () => JSON.parse(fixture.readFile(modesPath)).modes };
}

test("/mode store creates the modes file with the fallback modes, and switching does not", async () => {
  const { fixture, modesPath, readSavedModes } = await createModesFixture();
  const pi = startRpc(fixture, buildExtensionArgs("prompt-editor"));
  await pi.sendPrompt("/mode fast");
  expect(fixture.pathExists(modesPath)).toBe(false);
  await pi.sendCommand("set_model", createMode("thinker"));
  await pi.sendCommand("set_thinking_level", { level: "high" });
  expect(await pi.sendPrompt("/mode store planner")).toContain("Saved");
  expect(Object.keys(readSavedModes())).toEqual(["default", "fast", "planner"]);
  expect(readSavedModes().planner).toEqual(createMode("thinker", { thinkingLevel: "high" }));
});

test("/mode switches the model and thinking level, and rejects unknown models and invalid names", async () => {
  const { fixture, modesPath } = await createModesFixture();
  fixture.writeFile(modesPath, { modes: EXAMPLE_MODES });
  const pi = startRpc(fixture, buildExtensionArgs("prompt-editor"));
  await pi.sendPrompt("/mode plan");
  expect(await fetchSelection(pi)).toBe("thinker low");
  expect(await pi.sendPrompt("/mode stale")).toContain("scripted/old, which is not in Pi's model registry");
  expect(await pi.sendPrompt("/mode unknown")).toContain("The modes are default, plan, stale.");
  expect(await pi.sendPrompt("/mode store custom")).toContain("reserved");
  expect(await pi.sendPrompt("/mode store my mode")).toContain('Try "my-mode"');
});

test("the picker edits, renames and deletes modes, and preserves their order and unknown fields", async () => {
  const { fixture, modesPath, readSavedModes } = await createModesFixture();
  fixture.writeFile(modesPath, { modes: EXAMPLE_MODES });
  const pi = startRpc(fixture, buildExtensionArgs("prompt-editor"));
  const queueDialogValues = (...values) => pi.dialogResponses.push(...values.map((value) => ({ value })));
  await pi.sendPrompt("/mode plan");

  queueDialogValues(
    "Change a mode…",
    "plan     scripted/thinker, thinking low  (current)",
    "Change its thinking level",
    "high",
  );
  await pi.sendPrompt("/mode");
  expect(await fetchSelection(pi)).toBe("thinker high");
  queueDialogValues("Change a mode…", "plan     scripted/thinker, thinking high  (current)", "Rename it", "planner");
  await pi.sendPrompt("/mode");
  queueDialogValues("Change a mode…", "stale    scripted/old", "Change its model", "scripted/coder");
  await pi.sendPrompt("/mode");
  expect(Object.entries(readSavedModes())).toEqual([
    ["planner", createMode("thinker", { thinkingLevel: "high", note: "mine" })],
    ["stale", createMode("coder")],
  ]);
  queueDialogValues("Change a mode…", "stale    scripted/coder", "Delete it");
  pi.dialogResponses.push({ confirmed: true });
  await pi.sendPrompt("/mode");
  expect(Object.keys(readSavedModes())).toEqual(["planner"]);
});

test("an invalid modes file is reported and not overwritten", async () => {
  const { fixture, modesPath } = await createModesFixture();
  const pi = startRpc(fixture, buildExtensionArgs("prompt-editor"));
  for (const content of ['{"modes": {', '{"build": {"tools": []}}']) {
    fixture.writeFile(modesPath, content);
    expect(await pi.sendPrompt("/mode store x")).toContain(modesPath);
    expect(fixture.readFile(modesPath)).toBe(content);
  }
});

test("a project's mode can select a remote model only if the project is trusted", async () => {
  const { fixture, requests } = await createModesFixture({
    ".pi/modes.json": { modes: { big: createMode("big:cloud"), local: createMode("thinker") } },
  });
  const runPrompts = (...prompts) => fixture.runPi([...buildExtensionArgs("prompt-editor"), "-p", ...prompts]);
  const { stdout, stderr } = await runPrompts("/mode", "/mode big", "hello", "/mode local", "hello");
  expect(stdout).toMatch(/^default .*\(current\)\nbig /);
  expect(stderr).toContain("Pi does not trust this project");
  fixture.writeFile(join(fixture.agentDir, "trust.json"), { [fixture.repo]: true });
  await runPrompts("/mode big", "hello");
  expect(requests.map(({ model }) => model)).toEqual(["coder", "thinker", "big:cloud"]);
});

test("in TUI mode, another extension's editor gets the mode on its border and the prompt history", async () => {
  const { fixture, modesPath, readSavedModes } = await createModesFixture();
  const modes = {
    stale: createMode("old"),
    plan: createMode("thinker", { thinkingLevel: "high", color: "error" }),
    odd: createMode("thinker", { thinkingLevel: "off", color: "red" }),
  };
  fixture.writeFile(modesPath, { modes });
  await fixture.runPi(["-p", "oldest prompt", "newer prompt"]);
  const otherExtensionPath = fixture.writeFile(
    join(fixture.root, "other.ts"),
    `import { CustomEditor } from "@earendil-works/pi-coding-agent";
     class Other extends CustomEditor { render(width) { return [...super.render(width), "other editor"]; } }
     export default (pi) => pi.on("session_start", (_, ctx) => ctx.ui.setEditorComponent((...args) => new Other(...args)));`,
  );
  const terminal = await startTui(fixture, ["-e", otherExtensionPath, ...buildExtensionArgs("prompt-editor")]);
  const captureBorderStyle = () => /(\S+?m)─+.* (\w+) ──/.exec(terminal.runTmux("capture-pane", "-p", "-e"))[1];
  await terminal.waitForText(/─ default ──\n[\s\S]*other editor/);
  expect(terminal.captureScreen()).not.toMatch(/conflict/i);
  await expect.poll(() => terminal.pressKeys("Up") + terminal.captureScreen()).toContain("oldest prompt");
  terminal.pressKeys("C-c");

  terminal.pressKeys("C-Space");
  await terminal.waitForText(/model\s+registry[\s\S]*─ plan ──/);
  const planStyle = captureBorderStyle();
  terminal.pressKeys("BTab");
  await terminal.waitForText("─ odd ──");
  terminal.pressKeys("BTab");
  await terminal.waitForText("─ custom ──");
  terminal.submitText("/mode store");
  await terminal.waitForText("Save this model");
  terminal.submitText("light");
  await terminal.waitForText("─ light ──");
  terminal.submitText("/mode plan");
  await terminal.waitForText("─ plan ──");
  fixture.writeFile(modesPath, { modes: { ...readSavedModes(), plan: { ...modes.plan, color: "red" } } });

  terminal.pressKeys("M-m");
  await terminal.waitForText("Add a mode…");
  terminal.pressKeys(...Array(5).fill("Down"), "Enter");
  await terminal.waitForText("Name of the new mode");
  terminal.submitText("reviewer");
  await terminal.waitForText('Model for "reviewer"');
  terminal.typeText("codr");
  await terminal.waitForText("→ scripted/coder");
  terminal.pressKeys("Enter");
  await terminal.waitForText('Thinking level for "reviewer"');
  terminal.pressKeys("Enter");
  await terminal.waitForText(/Saved the mode "reviewer"[\s\S]*─ plan ──/);
  expect(readSavedModes().reviewer).toEqual(createMode("coder"));
  expect(captureBorderStyle()).not.toBe(planStyle);

  terminal.submitText("/new");
  await terminal.waitForText("New session");
  await terminal.waitForText(/─ \w+ ──/);
  terminal.typeText("\x1b[109;6u");
  await terminal.waitForText("Change a mode…");
});
