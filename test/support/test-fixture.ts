// An isolated environment for one test: a temporary home directory and git repository in which the CLI and Pi run.
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { execa, execaSync } from "execa";
import { startScriptedServer } from "../../orchestrator/demo/scripted-server.ts";

export const PACKAGE_ROOT = resolve(import.meta.dirname, "../..");
export const CLI_PATH = join(PACKAGE_ROOT, "bin/pi-swarm.js");
export const PI_CLI_PATH = join(PACKAGE_ROOT, "node_modules/@earendil-works/pi-coding-agent/dist/bundle/cli.js");

export class TestFixture {
  root = realpathSync(mkdtempSync(join(tmpdir(), "pisw-")));
  home = join(this.root, "home");
  repo = join(this.root, "repo");
  agentDir = join(this.home, ".pi/agent");
  stateDir = join(this.home, ".local/state/pi-swarm");
  env = {
    HOME: this.home,
    PATH: `${dirname(process.execPath)}:/usr/local/bin:/usr/bin:/bin`,
    LANG: "C.UTF-8",
    GIT_CONFIG_NOSYSTEM: "1",
    PI_OFFLINE: "1",
    // Prevents subprocesses from connecting to the host's systemd user manager.
    XDG_RUNTIME_DIR: this.root,
  };
  #cleanups = [];

  /** `files` maps paths to contents. They form the initial commit on `main`. */
  constructor(files = { "README.md": "# Sample\n" }) {
    mkdirSync(this.agentDir, { recursive: true });
    mkdirSync(this.repo);
    this.writeFile(join(this.home, ".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n");
    this.runGit("init", "-q", "-b", "main");
    this.commitFiles(files, "Start");
  }

  /** `path` is absolute or relative to the repository. `content` is serialized as JSON unless it is a string or Buffer. */
  writeFile(path, content, options = {}) {
    const absolutePath = resolve(this.repo, path);
    mkdirSync(dirname(absolutePath), { recursive: true });
    const isRaw = typeof content === "string" || Buffer.isBuffer(content);
    writeFileSync(absolutePath, isRaw ? content : `${JSON.stringify(content, null, 2)}\n`, options);
    return absolutePath;
  }

  readFile(path) {
    return readFileSync(resolve(this.repo, path), "utf8");
  }

  pathExists(path) {
    return existsSync(resolve(this.repo, path));
  }

  runGit(...args) {
    return execaSync("git", args, { cwd: this.repo, env: this.env, extendEnv: false }).stdout;
  }

  commitFiles(files, message) {
    for (const [path, content] of Object.entries(files)) this.writeFile(path, content);
    this.runGit("add", "--", ...Object.keys(files));
    this.runGit("commit", "-q", "--allow-empty", "-m", message);
  }

  /** Spawns `program` in the fixture's environment. The subprocess resolves on failure too, so check `exitCode`. */
  spawn(program, args, { env, ...options } = {}) {
    const defaults = { cwd: this.repo, extendEnv: false, reject: false, all: true };
    const stdin = "input" in options ? {} : { stdin: "ignore" };
    const subprocess = execa(program, args, { ...defaults, ...stdin, ...options, env: { ...this.env, ...env } });
    this.onDispose(() => subprocess.kill("SIGKILL"));
    return subprocess;
  }

  /** Spawns the built pi-swarm CLI. */
  runCli(args, options) {
    return this.spawn(process.execPath, [CLI_PATH, ...args], options);
  }

  /** Spawns the real Pi CLI. */
  runPi(args, options) {
    return this.spawn(process.execPath, [PI_CLI_PATH, ...args], options);
  }

  /** Starts a scripted server and registers it with `addProvider`. The returned `requests` array records each request. */
  async startServer(script, { provider = "scripted", models = ["coder"], contextWindow = 32_768, ...options } = {}) {
    const requests = [];
    const recordRequest = (request) => {
      requests.push(request);
      return script(request);
    };
    const server = await startScriptedServer({ ...options, script: recordRequest });
    this.onDispose(() => server.close());
    this.addProvider(provider, server.baseUrl, models, contextWindow);
    return { ...server, requests };
  }

  /** Adds `provider` to Pi's models.json. If settings.json does not exist, `models[0]` becomes the default model. */
  addProvider(provider, baseUrl, models, contextWindow = 32_768) {
    const modelsPath = join(this.agentDir, "models.json");
    const { providers } = this.pathExists(modelsPath) ? JSON.parse(this.readFile(modelsPath)) : { providers: {} };
    providers[provider] = {
      baseUrl,
      api: "openai-completions",
      apiKey: "none",
      models: models.map((id) => ({ id, contextWindow })),
    };
    this.writeFile(modelsPath, { providers });
    const settingsPath = join(this.agentDir, "settings.json");
    if (!this.pathExists(settingsPath)) {
      this.writeFile(settingsPath, { defaultProvider: provider, defaultModel: models[0] });
    }
  }

  onDispose(cleanup) {
    this.#cleanups.push(cleanup);
  }

  async dispose() {
    for (const cleanup of this.#cleanups.splice(0).reverse()) await cleanup();
    rmSync(this.root, { recursive: true, force: true, maxRetries: 5 });
  }
}
