import { hash } from "node:crypto";
import { once } from "node:events";
import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { ensureCacheEntry } from "../support/cache.ts";
import { createFixture } from "../support/fixtures.ts";
import { PACKAGE_ROOT } from "../support/test-fixture.ts";
import { openTerminal } from "../support/tmux.ts";

const MAKE_RELEASE = join(PACKAGE_ROOT, "plumbing-commands/make-release");
const REGISTRY_SERVER_SCRIPT = `require("verdaccio").runServer(process.argv[1]).then((app) => {
  const server = app.listen(0, "127.0.0.1", () => console.log(server.address().port));
})`;

/** Creates a package with a git remote and a local npm registry. Each build has random output, logged in ../builds. */
async function createReleaseFixture() {
  const fixture = createFixture({
    "package.json": {
      name: "sample",
      version: "0.1.0",
      files: ["built"],
      scripts: { prepare: "node -p 'Math.random()' | tee built >> ../builds" },
    },
    ".gitignore": "built\n*.tgz\n",
    ".ci/run": "#!/bin/sh\ntest ! -e ../fail-ci\n",
    "CHANGELOG.md": "# Changelog\n\n## Unreleased\n\n### Added\n\n- A start.\n",
  });
  chmodSync(join(fixture.repo, ".ci/run"), 0o755);
  fixture.runGit("commit", "-qam", "Make .ci/run executable");
  fixture.runGit("init", "-q", "--bare", "../origin");
  fixture.runGit("remote", "add", "origin", "../origin");

  const cwd = await ensureCacheEntry("verdaccio", (directory) =>
    execa("npm", ["install", "--prefix", directory, "verdaccio@6"]),
  );
  const config = fixture.writeFile("../verdaccio.yaml", {
    storage: "storage",
    packages: { "**": { access: "$all", publish: "$all" } },
    web: { enable: false },
    log: { type: "stdout", level: "fatal" },
  });
  const [port] = await once(
    fixture.spawn(process.execPath, ["-e", REGISTRY_SERVER_SCRIPT, config], { cwd }).stdout,
    "data",
  );
  const address = `//127.0.0.1:${Number.parseInt(port, 10)}/`;
  fixture.writeFile(
    join(fixture.home, ".npmrc"),
    `registry=http:${address}\n${address}:_authToken=none\nupdate-notifier=false\n`,
  );

  const runMakeRelease = (...args) => fixture.spawn(MAKE_RELEASE, args);
  return {
    fixture,
    runMakeRelease,
    expectFailure: async (args, text) =>
      expect(await runMakeRelease(...args)).toMatchObject({ exitCode: 1, stderr: expect.stringContaining(text) }),
    fetchDistTags: async () => (await (await fetch(`http:${address}sample`)).json())["dist-tags"],
    commitChangelogEntry: (text) =>
      fixture.commitFiles(
        { "CHANGELOG.md": fixture.readFile("CHANGELOG.md").replace("## Unreleased\n", `$&\n${text}\n`) },
        text,
      ),
  };
}

test("a version is built once, published on request, promoted and rolled back", async () => {
  const { fixture, runMakeRelease, expectFailure, fetchDistTags, commitChangelogEntry } = await createReleaseFixture();
  expect((await runMakeRelease("0.1.0", "--yes")).exitCode).toBe(0);
  const sha256 = hash("sha256", readFileSync(join(fixture.repo, "sample-0.1.0.tgz")));
  expect(fixture.runGit("cat-file", "tag", "v0.1.0")).toContain(`### Added\n\n- A start.\n\nSHA-256: ${sha256}`);
  expect(fixture.runGit("show", "v0.1.0:CHANGELOG.md")).toMatch(
    /## Unreleased\n\n## 0\.1\.0 - \d{4}-\d\d-\d\d\n\n### Added/,
  );
  expect([fixture.runGit("ls-remote", "origin"), await fetchDistTags()]).toEqual(["", undefined]);
  await expectFailure(["promote", "0.1.0"], "Is it published?");
  expect((await runMakeRelease("publish", "0.1.0")).exitCode).toBe(0);

  commitChangelogEntry("- More.");
  expect((await runMakeRelease("minor", "--push", "--publish")).exitCode).toBe(0);
  expect(fixture.runGit("ls-remote", "origin")).toContain("refs/tags/v0.2.0");
  expect(await fetchDistTags()).toEqual({ latest: "0.1.0", next: "0.2.0" });
  for (const version of ["0.2.0", "0.1.0"]) {
    await runMakeRelease("promote", version);
    expect((await fetchDistTags()).latest).toBe(version);
  }
  expect(fixture.readFile("../builds").trim().split("\n")).toHaveLength(2);

  // Rebuild a version outside make-release and publish the tarball, whose checksum then differs from the tag's.
  commitChangelogEntry("- A fix.");
  await runMakeRelease("patch");
  await fixture.spawn("npm", ["pack"]);
  await expectFailure(["publish", "0.2.1"], "but its tag records");
  await fixture.spawn("npm", ["publish", "./sample-0.2.1.tgz", "--tag", "next"]);
  await expectFailure(["promote", "0.2.1"], "The registry's sample@0.2.1 has the SHA-256");
  await expectFailure(["promote", "0.3.0"], "There is no tag v0.3.0");
  fixture.runGit("reset", "-q", "--hard", "v0.1.0");
  await expectFailure(["promote", "0.2.0"], "v0.2.0 is not on main");
  expect((await fetchDistTags()).latest).toBe("0.1.0");
});

test("a failed release changes nothing, and the interactive defaults neither push nor publish", async () => {
  const { fixture, expectFailure, fetchDistTags } = await createReleaseFixture();
  const initialCommit = fixture.runGit("rev-parse", "HEAD");
  await expectFailure([], "Missing version");
  await expectFailure(["1.0"], "Expected major, minor, patch or x.y.z");
  await expectFailure(["0.0.9"], "must be at least 0.1.0");
  fixture.writeFile("untracked", "");
  await expectFailure(["minor"], "?? untracked");
  await fixture.spawn("mv", ["untracked", "../fail-ci"]);
  await expectFailure(["minor"], ".ci/run failed");
  fixture.runGit("switch", "-qc", "side");
  await expectFailure(["minor"], "Releases are made on main");
  fixture.runGit("switch", "-q", "main");
  fixture.writeFile(".git/hooks/pre-commit", "#!/bin/sh\necho Hook failed >&2; exit 1\n", { mode: 0o755 });
  await fixture.spawn("rm", ["../fail-ci"]);
  await expectFailure(["minor"], "Hook failed");
  expect([fixture.runGit("rev-parse", "HEAD"), fixture.runGit("status", "--short"), fixture.runGit("tag")]).toEqual([
    initialCommit,
    "",
    "",
  ]);
  await fixture.spawn("rm", [".git/hooks/pre-commit"]);

  const terminal = openTerminal(fixture, [MAKE_RELEASE]);
  const answersByPrompt = { "Next version": "major", "tag 1.0.0?": "y", "Push main": "", "Publish under": "" };
  for (const [question, answer] of Object.entries(answersByPrompt)) {
    await terminal.waitForText(question);
    terminal.typeText(`${answer}\r`);
  }
  await terminal.waitForText("make-release publish 1.0.0");
  expect([fixture.runGit("tag"), fixture.runGit("ls-remote", "origin"), await fetchDistTags()]).toEqual([
    "v1.0.0",
    "",
    undefined,
  ]);
  await expectFailure(["patch"], 'no entries under "## Unreleased"');
});
