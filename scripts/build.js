// Bundles the CLI and the extensions into dist/. A bundle starts several times faster than the unbundled modules.
// `pi install` builds a git source without dev or peer dependencies, so this script must not use them.
//
// Pi loads extensions through jiti, which provides Pi's packages only to files that it transforms with Babel, and
// transforming a bundle is slow. The extensions are therefore built as:
//   dist/extensions/<name>.ts       a stub that Pi loads and `pi config` lists. It stores Pi's packages in a global.
//   dist/pi/extensions-<hash>.js    the code of all extensions, which Node loads natively. Its imports of Pi's packages
//                                   read that global. It is one file, because per-file overhead dominates load time.
// The extension for swarm children is built the same way. Otherwise each child would load a second copy of Pi.
// Every static import of an index.ts is loaded at each start of Pi, so import zod, execa and other large modules with
// `await import()`. Node caches native modules across /reload, so keep state inside the extension's function.
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";

const { build } = await import("esbuild").catch((error) => {
  if (process.env.npm_config_global !== "true") throw error;
  // npm passes --global to the install in its temporary clone, so the clone's dependencies are not installed.
  console.error('npm cannot build a git URL with --global. Run: npm install -g "$(npm pack --silent <the URL>)"');
  process.exit(1);
});

process.chdir(join(import.meta.dirname, ".."));
const PEER_DEPENDENCIES = Object.keys(JSON.parse(readFileSync("package.json", "utf8")).peerDependencies);
const NODE_REQUIRE = 'process.getBuiltinModule("node:module").createRequire(import.meta.url)';
const HOST_PACKAGES = 'globalThis[Symbol.for("pi-swarm.host-packages")]';

const hostPackagesPlugin = {
  name: "host-packages",
  setup(bundler) {
    bundler.onResolve({ filter: new RegExp(`^(${PEER_DEPENDENCIES.join("|")})$`) }, ({ path }) => ({
      path,
      namespace: "host",
    }));
    bundler.onLoad({ filter: /./, namespace: "host" }, ({ path }) => ({
      contents: `module.exports = ${HOST_PACKAGES}[${JSON.stringify(path)}];`,
    }));
  },
};

const extensionNames = readdirSync("extensions").filter((name) => name !== "shared");
const allExtensionsPlugin = {
  name: "all-extensions",
  setup(bundler) {
    bundler.onResolve({ filter: /extensions$/ }, ({ path }) => ({ path, namespace: "all" }));
    bundler.onLoad({ filter: /./, namespace: "all" }, () => ({
      contents: extensionNames.map((name) => `export { default as "${name}" } from "./${name}/index.ts";`).join("\n"),
      resolveDir: "extensions",
    }));
  },
};

rmSync("dist", { recursive: true, force: true });
const [extensionsMetafile, ...otherMetafiles] = await Promise.all([
  // The content hash changes the file name, so that /reload bypasses Node's module cache after a rebuild.
  buildBundle([["extensions", "extensions"]], {
    splitting: true,
    entryNames: "pi/[name]-[hash]",
    chunkNames: "pi/chunks/[name]-[hash]",
    plugins: [hostPackagesPlugin, allExtensionsPlugin],
  }),
  buildBundle([["cli", "orchestrator/cli/main.ts"]], {
    splitting: true,
    chunkNames: "chunks/[name]-[hash]",
    external: PEER_DEPENDENCIES,
  }),
  buildBundle([["pi/child", "orchestrator/child/extension/index.ts"]], { plugins: [hostPackagesPlugin] }),
  buildBundle([["tasks", "orchestrator/subagents/main.ts"]], { external: PEER_DEPENDENCIES }),
  buildBundle([["reaper", "orchestrator/process/reaper.ts"]], { external: PEER_DEPENDENCIES }),
  buildBundle([["node-agent", "orchestrator/process/backends/slurm/node-agent.ts"]], { external: PEER_DEPENDENCIES }),
  buildBundle(
    ["app.tsx", "style.css", "index.html", "icon.svg"].map((name) => [
      `hub/${name.split(".")[0]}`,
      `orchestrator/hub/web/${name}`,
    ]),
    {
      platform: "browser",
      target: "safari16.4",
      banner: {},
      minify: true,
      loader: { ".html": "copy", ".svg": "copy" },
    },
  ),
]);

mkdirSync("dist/extensions", { recursive: true });
const extensionsBundleName = basename(
  Object.keys(extensionsMetafile.outputs).find((output) => output.startsWith("dist/pi/extensions-")),
);
for (const name of extensionNames)
  writeFileSync(`dist/extensions/${name}.ts`, generateStub(`../pi/${extensionsBundleName}`, name));
writeFileSync("dist/child.js", generateStub("./pi/child.js", "default"));
writeFileSync(
  "dist/THIRD-PARTY-LICENSES.txt",
  collectLicenses([extensionsMetafile, ...otherMetafiles].flatMap(({ inputs }) => Object.keys(inputs))),
);

async function buildBundle(entries, options) {
  const { metafile } = await build({
    entryPoints: Object.fromEntries(entries),
    outdir: "dist",
    bundle: true,
    format: "esm",
    platform: "node",
    target: "node26",
    mainFields: ["module", "main"],
    // The bundled CommonJS libraries call require() for Node's built-in modules.
    banner: { js: `const require = ${NODE_REQUIRE};` },
    // write-file-atomic derives its temporary file names from __filename.
    define: { __filename: "import.meta.filename" },
    metafile: true,
    logLevel: "warning",
    ...options,
  });
  return metafile;
}

/**
 * Returns a module that re-exports `exportName` from `bundlePath`. jiti first tries to load a .js file natively, where
 * `require` is undefined, so the first line throws and jiti falls back to transforming it with its own `require`.
 * The getters load Pi's packages lazily. The bundle is loaded with Node's `require`, which is faster than jiti's.
 */
function generateStub(bundlePath, exportName) {
  const getters = PEER_DEPENDENCIES.map((name) => `  get "${name}"() { return load("${name}"); },\n`).join("");
  const exportExpression = `${NODE_REQUIRE}("${bundlePath}")["${exportName}"]`;
  return `const load = require;\n${HOST_PACKAGES} = {\n${getters}};\nexport default ${exportExpression};\n`;
}

function collectLicenses(inputs) {
  const packageDirectories = new Set(
    inputs.flatMap((path) => path.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []),
  );
  return [...packageDirectories]
    .sort()
    .flatMap((directory) =>
      readdirSync(directory)
        .filter((name) => /^licen[cs]e/i.test(name))
        .map(
          (name) =>
            `== ${directory.split("node_modules/").at(-1)} ==\n\n${readFileSync(join(directory, name), "utf8")}`,
        ),
    )
    .join("\n");
}
