/** The identity of a release: the package name, the version's tag, and the tarball checksum stored in the tag. */
import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { $ } from "execa";
import * as z from "zod";
import { UserError } from "../../orchestrator/system/errors.ts";

export const MAIN_BRANCH = "main";

export function readManifest(): { readonly name: string; readonly version: string } {
  return z.object({ name: z.string(), version: z.string() }).parse(JSON.parse(readFileSync("package.json", "utf8")));
}

/** Returns the file name that `npm pack` generates for `version`. */
export function getTarballName(version: string): string {
  return `${readManifest().name}-${version}.tgz`;
}

export function computeChecksum(file: string): string {
  return hash("sha256", readFileSync(file));
}

export function formatTagMessage(version: string, notes: string, sha256: string): string {
  return `${readManifest().name} ${version}\n\n${notes}\n\nSHA-256: ${sha256}\n`;
}

export async function isTagged(version: string): Promise<boolean> {
  return !(await $({ reject: false })`git show-ref --verify --quiet refs/tags/v${version}`).failed;
}

/** Returns the SHA-256 in the tag of `version`. Throws if the tag is missing, is not on main or has no checksum. */
export async function readRecordedChecksum(version: string): Promise<string> {
  const tag = `v${version}`;
  const ref = `refs/tags/${tag}`;
  if (!(await isTagged(version)))
    throw new UserError(`There is no tag ${tag}. Specify the version as x.y.z, or run \`git fetch --tags\`.`);
  if ((await $({ reject: false })`git merge-base --is-ancestor ${ref} refs/heads/${MAIN_BRANCH}`).failed) {
    throw new UserError(`${tag} is not on ${MAIN_BRANCH}. Merge it, or update your ${MAIN_BRANCH}.`);
  }
  const { stdout } = await $({ reject: false })`git cat-file tag ${ref}`;
  const sha256 = stdout.match(/(?<=^SHA-256: )[0-9a-f]{64}$/gm)?.at(-1);
  if (sha256 === undefined) throw new UserError(`${tag} records no SHA-256, so it was not created by make-release.`);
  return sha256;
}
