/** V8 flags that trade speed for memory, for long-lived, I/O-bound processes that share RAM with a model server. */
import { setFlagsFromString } from "node:v8";

export function minimizeHeapSize(): void {
  setFlagsFromString("--optimize-for-size --semi-space-growth-factor=1 --no-turbofan --no-maglev");
}
