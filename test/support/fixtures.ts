import { onTestFinished } from "vitest";
import { TestFixture } from "./test-fixture.ts";

/** Creates a `TestFixture` that is disposed when the current test finishes. */
export function createFixture(files) {
  const fixture = new TestFixture(files);
  onTestFinished(() => fixture.dispose());
  return fixture;
}
