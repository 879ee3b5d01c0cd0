#!/usr/bin/env node
// This file uses only syntax that old Node versions can parse, so that they print the version error.
import module from "node:module";

if (Number.parseInt(process.versions.node, 10) < 26) {
  console.error(`pi-swarm needs Node 26 or newer, and this is Node ${process.versions.node}.`);
  process.exit(2);
}

module.enableCompileCache();
import("../dist/cli.js");
