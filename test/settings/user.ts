import { onTestFinished, vi } from "vitest";
import { createFixture } from "../support/fixtures.ts";

/** Creates a fixture, and sets this process's HOME and Pi agent directory to the fixture's until the test finishes. */
export function asUser() {
  const fixture = createFixture();
  vi.stubEnv("HOME", fixture.home);
  vi.stubEnv("PI_CODING_AGENT_DIR", fixture.agentDir);
  onTestFinished(() => vi.unstubAllEnvs());
  fixture.writeUser = (name, content) => fixture.writeFile(`${fixture.agentDir}/${name}`, content);
  fixture.trust = () => fixture.writeUser("trust.json", { [fixture.repo]: true });
  return fixture;
}
