/** The Node executable for pi-swarm's subprocesses. In a Bun-compiled Pi, `process.execPath` is not Node. */
export const NODE_EXECUTABLE: string = process.versions.bun ? "node" : process.execPath;
