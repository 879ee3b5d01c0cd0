/** Lists a project's files for a prompt. */

/** Lists the directory tree to the greatest depth at which the listing has at most `maxChars` characters. */
export function formatFileListing(files: readonly string[], maxChars: number): string {
  let previousListing = "";
  for (let depth = 1; ; depth++) {
    const depthPattern = new RegExp(`^((?:[^/]*/){${depth}}).*`, "s");
    const entries = [...new Set(files.map((path) => path.replace(depthPattern, "$1")))];
    const listing = entries.join("\n");
    if (listing.length > maxChars)
      return previousListing || `${listing.slice(0, listing.lastIndexOf("\n", maxChars) + 1)}…`;
    if (!entries.some((entry) => entry.endsWith("/"))) return listing;
    previousListing = listing;
  }
}
