/** `pi-swarm hub`: serves the hub, and manages its service and its devices. */
import { networkInterfaces } from "node:os";
import { type Command, InvalidArgumentError } from "commander";
import prettyMs from "pretty-ms";
import { HubNotRunningError, sendHubRequest } from "../../hub/client/socket-client.ts";
import { findDevice, listDevices, removeDevices } from "../../hub/server/devices.ts";
import type { HubStatus } from "../../hub/server/hub.ts";
import { PAIRING_CODE_TTL_MS } from "../../hub/server/pairing.ts";
import { UserError } from "../../system/errors.ts";
import { minimizeHeapSize } from "../../system/heap.ts";
import { toSingleLine } from "../../system/text.ts";
import { runUntilInterrupted } from "../interrupt.ts";

interface HubFlags {
  readonly port: number;
  readonly loopback?: boolean;
}

const DEFAULT_PORT = 7927;

export function defineCommand(command: Command): void {
  command
    .option("--port <n>", "the port to listen on; 0 selects a free port", parsePort, DEFAULT_PORT)
    .option("--loopback", "do not listen on this machine's Tailscale addresses")
    .configureHelp({ showGlobalOptions: true })
    .action(serveHub);
  command.command("pair").description("Show a QR code that pairs one device").action(pairDevice);
  command.command("devices").description("List the paired devices").option("--json", "print JSON").action(printDevices);
  command
    .command("revoke")
    .description("Revoke a device's access immediately")
    .argument("[device]", "its id or name")
    .option("--all", "every device")
    .action(revokeDevices);
  command
    .command("install")
    .description("Start the hub now and at every login")
    .action(() => installHub(command.opts()));
  command.command("uninstall").description("Stop the hub, and disable its start at login").action(uninstallHub);
}

async function serveHub({ port, loopback }: HubFlags): Promise<void> {
  minimizeHeapSize();
  const { startHub } = await import("../../hub/server/hub.ts");
  await runUntilInterrupted(async (signal) => {
    const stopHub = await startHub({
      port,
      getNetworkInterfaces: loopback ? () => ({}) : networkInterfaces,
      onListening: (url) => console.log(`Listening on ${url}`),
    });
    console.log("Pair a device with `pi-swarm hub pair`.");
    if (!signal.aborted) await new Promise((resolve) => signal.addEventListener("abort", resolve));
    await stopHub();
  });
}

async function pairDevice(): Promise<void> {
  // Imported lazily, to keep this module and its dependencies out of the hub server's memory.
  const { CHILD_VARIABLE } = await import("../../process/environment.ts");
  if (process.env[CHILD_VARIABLE])
    throw new UserError(`Only the user can pair a device. ${CHILD_VARIABLE} is set, so the caller is an agent.`);
  const { renderUnicodeCompact } = await import("uqr");
  const [loopbackUrl = "", ...tailscaleUrls] = (await sendHubRequest<HubStatus>({ type: "status" })).data.urls;
  const { text: code } = await sendHubRequest({ type: "pair" });
  // A browser does not send the URL fragment, so the code does not appear in proxy logs.
  const formatPairingUrl = (url: string): string => `${url}/#pair=${code}`;
  const qrCode = renderUnicodeCompact(formatPairingUrl(tailscaleUrls[0] ?? loopbackUrl), { border: 2 });
  // The glyphs are the light QR modules. Force white on black, because some cameras cannot read an inverted code.
  console.log(process.stdout.isTTY ? qrCode.replace(/.+/g, "\x1b[97;40m$&\x1b[0m") : qrCode);
  console.log(
    `\nScan this, or open:\n${[...tailscaleUrls, loopbackUrl].map((url) => `  ${formatPairingUrl(url)}\n`).join("")}`,
  );
  console.log(`The code ${code} works once, for ${prettyMs(PAIRING_CODE_TTL_MS, { verbose: true })}.`);
  if (tailscaleUrls.length === 0) console.log("The hub has no Tailscale address, so only this machine can reach it.");
}

async function printDevices({ json }: { readonly json?: boolean }): Promise<void> {
  const connectedIds =
    (await sendHubRequest<HubStatus>({ type: "status" }).catch(ignoreHubNotRunning))?.data.connectedDevices ?? [];
  const devices = listDevices().map(({ id, name, pairedAt, lastSeenAt }) => {
    return { id, name: toSingleLine(name), pairedAt, lastSeenAt, isConnected: connectedIds.includes(id) };
  });
  if (json) return console.log(JSON.stringify(devices));
  if (devices.length === 0) return console.log("No device is paired. Add one with `pi-swarm hub pair`.");
  const nameWidth = Math.max(...devices.map(({ name }) => name.length));
  const formatAge = (isoTime: string): string =>
    `${prettyMs(Math.max(1000, Date.now() - Date.parse(isoTime)), { compact: true })} ago`;
  for (const { id, name, pairedAt, lastSeenAt, isConnected } of devices) {
    const connectionStatus = isConnected ? "connected now" : `last connected ${formatAge(lastSeenAt)}`;
    console.log(`${id}  ${name.padEnd(nameWidth)}  paired ${formatAge(pairedAt)}, ${connectionStatus}`);
  }
}

async function revokeDevices(idOrName: string | undefined, { all = false }: { readonly all?: boolean }): Promise<void> {
  if (all === (idOrName !== undefined))
    throw new UserError("Specify either one device from `pi-swarm hub devices` or --all.");
  const revokedDevices = idOrName === undefined ? listDevices() : [findDevice(idOrName)];
  await removeDevices(revokedDevices.map(({ id }) => id));
  await sendHubRequest({ type: "devices changed" }).catch(ignoreHubNotRunning);
  console.log(
    revokedDevices.map(({ id, name }) => `Revoked ${id} (${toSingleLine(name)}).`).join("\n") ||
      "No device was paired.",
  );
}

async function installHub({ port, loopback }: HubFlags): Promise<void> {
  if (port === 0)
    throw new UserError(
      "--port is 0, but an installed hub requires a fixed --port, because a pairing is valid for one port.",
    );
  const installer = await import("../../hub/server/service-installer.ts");
  const service = installer.buildServiceDefinition(process.platform, [
    "--port",
    `${port}`,
    ...(loopback ? ["--loopback"] : []),
  ]);
  await installer.installService(service);
  console.log(`Installed ${Object.keys(service.files)[0]}. The hub starts now and at every login, on port ${port}.`);
  console.log("Pair a device with `pi-swarm hub pair`.");
}

async function uninstallHub(): Promise<void> {
  const installer = await import("../../hub/server/service-installer.ts");
  await installer.uninstallService(installer.buildServiceDefinition(process.platform, []));
  console.log("The hub no longer starts at login. Devices stay paired until `pi-swarm hub revoke --all`.");
}

function ignoreHubNotRunning(error: unknown): undefined {
  if (!(error instanceof HubNotRunningError)) throw error;
  return undefined;
}

function parsePort(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("Expected a port from 0 to 65535.");
}
