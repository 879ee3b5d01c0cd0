/** Creates a release in the local repository: one commit, one tarball and one tag. Rolls back on failure. */
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { $ } from "execa";
import { ignoreMissing, UserError } from "../../orchestrator/system/errors.ts";
import { computeChecksum, formatTagMessage, getTarballName, isTagged, MAIN_BRANCH, readManifest } from "./record.ts";

const CHANGELOG_PATH = "CHANGELOG.md";
const UNRELEASED_SECTION_PATTERN = /^## Unreleased\n(.*?)(?=^## |(?!.))/ms;
const VERSION_PARTS = ["major", "minor", "patch"];

export async function requireReleasable(): Promise<{ currentVersion: string; notes: string }> {
  const { stdout: branch } = await $`git branch --show-current`;
  if (branch !== MAIN_BRANCH)
    throw new UserError(`Releases are made on ${MAIN_BRANCH}. Run \`git switch ${MAIN_BRANCH}\`.`);
  const { stdout: changes } = await $`git status --porcelain --untracked-files=normal`;
  if (changes !== "") throw new UserError(`The working tree is not clean. Commit or remove:\n${changes}`);
  const notes = UNRELEASED_SECTION_PATTERN.exec(
    ignoreMissing(() => readFileSync(CHANGELOG_PATH, "utf8")) ?? "",
  )?.[1]?.trim();
  if (!notes)
    throw new UserError(`${CHANGELOG_PATH} has no entries under "## Unreleased". Add the release notes there.`);
  return { currentVersion: readManifest().version, notes };
}

/** Accepts the current version of package.json if it has no tag, which is the case for the first release. */
export async function resolveVersion(requestedVersion: string): Promise<string> {
  const currentVersion = readManifest().version;
  const bumpedIndex = VERSION_PARTS.indexOf(requestedVersion);
  const bumpPart = (part: string, index: number): number =>
    index > bumpedIndex ? 0 : Number(part) + Number(index === bumpedIndex);
  const version = bumpedIndex < 0 ? requestedVersion : currentVersion.split(".").map(bumpPart).join(".");
  if (!/^((0|[1-9]\d*)\.){2}(0|[1-9]\d*)$/.test(version)) {
    throw new UserError(`Expected major, minor, patch or x.y.z, but got "${requestedVersion}".`);
  }
  if (version.localeCompare(currentVersion, "en", { numeric: true }) < 0 || (await isTagged(version))) {
    throw new UserError(
      `The version must be at least ${currentVersion} and have no tag, but got ${version}. To roll back, use promote.`,
    );
  }
  return version;
}

export async function createRelease(version: string): Promise<{ tarball: string; sha256: string }> {
  const { stdout: testedCommit } = await $`git rev-parse HEAD`;
  if ((await $({ stdio: "inherit", reject: false })`.ci/run`).failed) {
    throw new UserError(".ci/run failed. Nothing was changed.");
  }
  // The tests take minutes. Check that the working tree and HEAD are still the ones that were tested.
  const { notes } = await requireReleasable();
  if ((await $`git rev-parse HEAD`).stdout !== testedCommit)
    throw new UserError(`${MAIN_BRANCH} moved during the tests. Run again.`);

  const tarball = getTarballName(version);
  try {
    await $`npm version ${version} --no-git-tag-version --allow-same-version --ignore-scripts`;
    const heading = `## Unreleased\n\n## ${version} - ${new Date().toISOString().slice(0, 10)}`;
    writeFileSync(CHANGELOG_PATH, readFileSync(CHANGELOG_PATH, "utf8").replace(/^## Unreleased$/m, heading));
    await $`npm pack --ignore-scripts=false --pack-destination .`;
    const sha256 = computeChecksum(tarball);
    await $`git commit --all --message ${`Release ${version}`}`;
    // The default --cleanup mode would strip the Markdown headings of `notes` as comments.
    await $({
      input: formatTagMessage(version, notes, sha256),
    })`git tag --annotate --cleanup=whitespace --file - v${version}`;
    return { tarball, sha256 };
  } catch (error) {
    await $`git reset --quiet --hard ${testedCommit}`;
    rmSync(tarball, { force: true });
    throw error;
  }
}
