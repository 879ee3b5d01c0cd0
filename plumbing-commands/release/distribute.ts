/** Pushes, publishes and promotes a release. Nothing is rebuilt: tarballs must match the checksum in the tag. */
import { existsSync, mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { $ } from "execa";
import { UserError } from "../../orchestrator/system/errors.ts";
import { computeChecksum, getTarballName, MAIN_BRANCH, readManifest, readRecordedChecksum } from "./record.ts";

/** The npm dist-tag of a version that is published but not yet promoted to `latest`. */
export const STAGING_TAG = "next";

/** Inherits stdio, because git and npm may prompt for a passphrase or a one-time password. */
const runInteractive = $({ stdio: "inherit" });

export async function pushRelease(version: string): Promise<void> {
  await runInteractive`git push --atomic origin ${MAIN_BRANCH} refs/tags/v${version}`;
}

export async function publishRelease(version: string): Promise<void> {
  const sha256 = await readRecordedChecksum(version);
  const tarball = getTarballName(version);
  if (!existsSync(tarball))
    throw new UserError(`${tarball} does not exist. Publish from the checkout in which v${version} was created.`);
  requireChecksum(tarball, sha256, tarball);
  await runInteractive`npm publish ./${tarball} --tag ${STAGING_TAG}`;
  console.log(`Published under \`${STAGING_TAG}\`. Try it, then: plumbing-commands/make-release promote ${version}`);
}

export async function promoteRelease(version: string): Promise<void> {
  const sha256 = await readRecordedChecksum(version);
  const packageSpec = `${readManifest().name}@${version}`;
  using temporaryDirectory = mkdtempDisposableSync(join(tmpdir(), "make-release-"));
  // Use an empty cache, so that npm downloads the tarball from the registry.
  const packResult = await $({
    reject: false,
  })`npm pack ${packageSpec} --cache ${temporaryDirectory.path} --pack-destination ${temporaryDirectory.path}`;
  if (packResult.failed)
    throw new UserError(`${packageSpec} cannot be fetched. Is it published?\n${packResult.stderr}`);
  requireChecksum(join(temporaryDirectory.path, getTarballName(version)), sha256, `The registry's ${packageSpec}`);
  await runInteractive`npm dist-tag add ${packageSpec} latest`;
}

function requireChecksum(file: string, expectedSha256: string, fileDescription: string): void {
  const actualSha256 = computeChecksum(file);
  if (actualSha256 === expectedSha256) return;
  throw new UserError(
    `${fileDescription} has the SHA-256 ${actualSha256}, but its tag records ${expectedSha256}. Release a new version.`,
  );
}
