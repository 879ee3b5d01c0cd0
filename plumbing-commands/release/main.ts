/** The make-release CLI. On a TTY it prompts for steps that no flag specifies. Otherwise it follows only the flags. */
import { createInterface } from "node:readline/promises";
import { Command } from "commander";
import { ExecaError } from "execa";
import { hasErrorCode, UserError } from "../../orchestrator/system/errors.ts";
import { requireCheckout } from "../../orchestrator/system/paths.ts";
import { createRelease, requireReleasable, resolveVersion } from "./create.ts";
import { promoteRelease, publishRelease, pushRelease, STAGING_TAG } from "./distribute.ts";

interface ReleaseFlags {
  readonly yes?: true;
  readonly push?: true;
  readonly publish?: true;
}

const program = new Command("make-release")
  .description("Test, set the version and changelog, build the package once, and tag it")
  .argument("[version]", "major, minor, patch or x.y.z")
  .option("--push", "then push main and the tag")
  .option("--publish", `then publish the tarball under npm's \`${STAGING_TAG}\``)
  .option("-y, --yes", "do not prompt. Pushing and publishing still require --push and --publish")
  .action(runRelease);
program.command("publish <version>").description("Publish a tagged version's tarball").action(publishRelease);
program.command("promote <version>").description("Point `latest` at a published version").action(promoteRelease);

try {
  program.hook("preAction", () => process.chdir(requireCheckout(process.cwd())));
  await program.parseAsync();
} catch (error) {
  // The user pressed Ctrl+C or Ctrl+D at a prompt.
  if (hasErrorCode(error, "ABORT_ERR")) process.exit(130);
  if (!(error instanceof UserError || error instanceof ExecaError)) throw error;
  console.error(`make-release: ${error.message}`);
  process.exitCode = 1;
}

async function runRelease(requestedVersion: string | undefined, flags: ReleaseFlags): Promise<void> {
  const isInteractive = process.stdin.isTTY && !flags.yes;
  const confirmStep = async (question: string): Promise<boolean> =>
    isInteractive && /^y/i.test(await promptForLine(`${question} [y/N]`));
  const { currentVersion, notes } = await requireReleasable();
  if (requestedVersion === undefined && !isInteractive)
    throw new UserError("Missing version. Specify major, minor, patch or x.y.z.");
  console.log(`The version is ${currentVersion}. Unreleased:\n\n${notes}\n`);
  const version = await resolveVersion(
    requestedVersion ?? (await promptForLine("Next version (major, minor, patch or x.y.z):")),
  );
  if (isInteractive && !(await confirmStep(`Test, commit and tag ${version}?`)))
    return console.log("Nothing was changed.");

  const { tarball, sha256 } = await createRelease(version);
  console.log(`Tagged v${version}. ${tarball} has the SHA-256 ${sha256}.`);
  if (flags.push || (await confirmStep("Push main and the tag?"))) await pushRelease(version);
  else console.log(`To push:    git push --atomic origin main v${version}`);
  if (flags.publish || (await confirmStep(`Publish under \`${STAGING_TAG}\`?`))) await publishRelease(version);
  else console.log(`To publish: plumbing-commands/make-release publish ${version}`);
}

async function promptForLine(question: string): Promise<string> {
  const terminal = createInterface({ input: process.stdin, output: process.stdout });
  return (await terminal.question(`${question} `).finally(() => terminal.close())).trim();
}
