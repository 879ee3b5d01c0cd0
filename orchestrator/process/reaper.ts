/** A separate program that runs after the orchestrator has died: kills the processes of the run tag in its argument. */
import { killTaggedProcesses } from "./processes.ts";

const runTag = process.argv[2];
if (runTag) await killTaggedProcesses(runTag);
