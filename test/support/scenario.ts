import { afterAll, beforeAll } from "vitest";
import { TestFixture } from "./test-fixture.ts";

/**
 * Calls `runScenario(fixture)` once, before the tests of the current `describe`. `files` form the initial commit.
 * The returned object then has `fixture` and the fields of the result. The tests must not modify the fixture.
 */
export function shareScenario(runScenario, files) {
  const scenario = {};
  beforeAll(async () => {
    scenario.fixture = new TestFixture(files);
    Object.assign(scenario, await runScenario(scenario.fixture));
  });
  afterAll(() => scenario.fixture?.dispose());
  return scenario;
}
