import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { installCondaPackages } from "../support/conda.ts";
import { writeEpic } from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";
import { CLI_PATH } from "../support/test-fixture.ts";
import { openTerminal } from "../support/tmux.ts";

const SHELLS = {
  bash: [["--norc"], 'eval "$(pi-swarm completion bash)"'],
  zsh: [["-f"], "autoload -U compinit && compinit -u; source <(pi-swarm completion zsh)"],
  fish: [["--no-config"], "set fish_autosuggestion_enabled 0; pi-swarm completion fish | source"],
};

test.each(Object.keys(SHELLS))("Tab in %s completes commands, flags, todo ids and files", async (shell) => {
  const fixture = createFixture();
  writeEpic(fixture, { a: {} }, { title: "It's: $(touch ran) `touch ran`" });
  const binDirectory = join(fixture.root, "bin");
  mkdirSync(binDirectory);
  symlinkSync(CLI_PATH, join(binDirectory, "pi-swarm"));
  const PATH = `${binDirectory}:${fixture.env.PATH}:${await installCondaPackages("shells", "zsh", "fish")}`;
  const [flags, setupCommand] = SHELLS[shell];
  const terminal = openTerminal(fixture, [shell, ...flags], { columns: 200, env: { PATH } });
  terminal.typeText(`${setupCommand}; printf 'lo%s\\n' aded\r`);
  await terminal.waitForText("loaded");

  const steps = [
    ["pi-swarm ru\t", "pi-swarm run"],
    ["--dry\t", "run --dry-run"],
    ["TODO-e\t", "--dry-run TODO-e91c0000"],
    ["\x15pi-swarm import READ\t", "import README.md"],
    ["\x15pi-swarm todo show \t", "todo show TODO-"],
    ["\t\t", "TODO-61000000"],
  ];
  for (const [keys, expected] of steps) {
    terminal.typeText(keys);
    await terminal.waitForText(expected);
  }
  expect(fixture.pathExists("ran")).toBe(false);
});
