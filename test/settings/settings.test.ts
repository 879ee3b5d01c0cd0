import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { buildJsonSchema, SettingsFile } from "../../orchestrator/settings/schema.ts";
import { loadSettings } from "../../orchestrator/settings/settings.ts";
import { PACKAGE_ROOT } from "../support/test-fixture.ts";
import { asUser } from "./user.ts";

test("the defaults apply without a settings file", () => {
  expect(loadSettings(asUser().repo)).toMatchObject({
    stallMs: 300_000,
    attempts: 2,
    launcher: "auto",
    singleModel: false,
    verify: undefined,
    isProjectTrusted: false,
    deadlines: { replyMs: 1_800_000, commandMs: 1_800_000, checkMs: 3_600_000, attemptMs: 10_800_000 },
  });
});

test("flags override the project's file, which overrides the user's file, key by key", () => {
  const fixture = asUser();
  fixture.trust();
  fixture.writeUser("swarm.json", {
    jobs: 1,
    attempts: 5,
    verify: "make",
    writable: ["~/.cache"],
    deadlines: { reply: "1m", check: "2m" },
    roles: { coder: { mode: "a", extensions: ["lint.ts", "npm:extra"] } },
  });
  fixture.writeFile(".pi/swarm.json", {
    jobs: 2,
    attempts: 3,
    writable: ["../out"],
    deadlines: { check: "3m" },
    roles: { coder: ["b", "c"] },
  });
  expect(loadSettings(fixture.repo, { jobs: "4", verify: "", merge: undefined, dryRun: true })).toMatchObject({
    jobs: 4,
    attempts: 3,
    verify: "",
    writable: [join(fixture.home, ".cache"), join(fixture.repo, "out")],
    deadlines: { replyMs: 60_000, checkMs: 180_000 },
    roles: { coder: { modes: ["b", "c"], extensions: [join(fixture.agentDir, "lint.ts"), "npm:extra"] } },
  });
});

test.each([
  ["memory", "4G", "memoryBytes", 4 * 2 ** 30],
  ["memory", "1.5 GiB", "memoryBytes", 1.5 * 2 ** 30],
  ["memory", "512mb", "memoryBytes", 2 ** 29],
  ["stall", "1h 30m", "stallMs", 5_400_000],
  ["maxTime", "8 hours", "maxTimeMs", 28_800_000],
  ["maxTokens", "1.1M", "maxTokens", 1_100_000],
  ["maxTokens", "250,000", "maxTokens", 250_000],
  ["cpus", "0.5", "cpus", 0.5],
])("--%s %s is parsed into %s", (flag, input, key, expectedValue) => {
  expect(loadSettings(asUser().repo, { [flag]: input })[key]).toBe(expectedValue);
});

test.each([
  [{ jobs: "0" }, '--jobs: expected a positive integer, but got "0".'],
  [{ jobs: "2.5" }, "--jobs: expected a positive integer"],
  [{ memory: "4096" }, "--memory: expected a size with its unit"],
  [{ memory: "4M" }, "at least 128M"],
  [{ stall: "300" }, "--stall: expected a duration with its unit"],
  [{ stall: "1,5h" }, "--stall: expected a duration"],
  [{ maxTime: "30d" }, "--max-time: expected a duration"],
  [{ launcher: "docker" }, "one of auto, systemd, process, slurm"],
])("%j is rejected", (flags, expectedMessage) => {
  expect(() => loadSettings(asUser().repo, flags)).toThrow(expectedMessage);
});

test.each([
  ['{"verfy": "make"}', 'swarm.json: "verfy" is not a setting. Did you mean "verify"?'],
  ['{"max-time": "1h"}', 'Did you mean "maxTime"?'],
  ['{"servers": {"ollama": {"slot": 2}}}', 'servers.ollama: "slot" is not a setting. Did you mean "slots"?'],
  ['{"roles": {"coder": {"tool": []}}}', 'roles.coder: "tool" is not a setting. Did you mean "tools"?'],
  ['{"deadlines": {"everything": "1h"}}', "The keys are reply, command, check, attempt."],
  ['{"stall": 300}', "stall: expected a duration"],
  ['{\n"jobs": 2\n"merge": true}', "swarm.json:3 is not valid JSON: comma expected"],
  ["[]", "must hold one JSON object"],
  [Buffer.from("\ufeff{}", "utf16le"), "Save it as UTF-8."],
])("the file %s is rejected", (text, expectedMessage) => {
  const fixture = asUser();
  fixture.writeFile(".pi/swarm.json", text);
  expect(() => loadSettings(fixture.repo)).toThrow(expectedMessage);
});

test("a BOM, CRLF, comments and trailing commas are accepted", () => {
  const fixture = asUser();
  fixture.writeFile(".pi/swarm.json", '\ufeff{\r\n  // Slow tests\r\n  "jobs": 3, /* for now */\r\n}\r\n');
  expect(loadSettings(fixture.repo).jobs).toBe(3);
});

test.each([
  [{ writable: ["~"] }, "writable"],
  [{ slurm: { options: ["--prolog=x"] } }, "slurm.options"],
  [{ roles: { coder: { extensions: ["x.ts"] } } }, "roles.coder.extensions"],
])("%j requires Pi's trust, and the nearest directory's decision applies", (content, key) => {
  const fixture = asUser();
  fixture.writeFile(".pi/swarm.json", content);
  const loadProjectSettings = () => loadSettings(fixture.repo);
  expect(loadProjectSettings).toThrow(`sets ${key}, but Pi does not trust this project`);
  fixture.writeUser("settings.json", { defaultProjectTrust: "always" });
  expect(loadProjectSettings().isProjectTrusted).toBe(true);
  fixture.writeUser("trust.json", { [fixture.root]: false });
  expect(loadProjectSettings).toThrow("does not trust");
  fixture.writeUser("trust.json", { [fixture.root]: false, [fixture.repo]: true });
  expect(loadProjectSettings().isProjectTrusted).toBe(true);
});

// `vitest --update` regenerates the file.
test("swarm.schema.json matches the schema", async () => {
  await expect(`${JSON.stringify(buildJsonSchema(), null, 2)}\n`).toMatchFileSnapshot(
    join(PACKAGE_ROOT, "swarm.schema.json"),
  );
});

test("docs/settings.md names every key, and its example is valid", () => {
  const markdown = readFileSync(join(PACKAGE_ROOT, "docs/settings.md"), "utf8");
  for (const key of Object.keys(SettingsFile.shape)) expect(markdown).toContain(`\`${key}`);
  const fixture = asUser();
  fixture.writeUser("swarm.json", /```jsonc\n(.*?)```/s.exec(markdown)[1]);
  expect(loadSettings(fixture.repo).verify).toBe("npm test");
});
