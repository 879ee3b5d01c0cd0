/** The store of paired devices. devices.json contains only token hashes, so reading it does not grant access. */
import { hash, randomBytes } from "node:crypto";
import { mkdirSync } from "node:fs";
import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import { UserError } from "../../system/errors.ts";
import { readJsonFile } from "../../system/json-file.ts";
import { withLock } from "../../system/lock.ts";
import { toSingleLine } from "../../system/text.ts";
import { getHubPath } from "../protocol/paths.ts";

const FORMAT_VERSION = 1;

const Device = z.looseObject({
  id: z.string(),
  name: z.string(),
  tokenSha256: z.string(),
  pairedAt: z.iso.datetime(),
  lastSeenAt: z.iso.datetime(),
});
export type Device = z.infer<typeof Device>;

const VersionedFile = z.object({ version: z.number().default(FORMAT_VERSION) });
const DevicesFile = z.object({ devices: z.array(Device).default([]) });

export function listDevices(): Device[] {
  const file = getHubPath("devices.json");
  if (readJsonFile(file, VersionedFile).version > FORMAT_VERSION) {
    throw new UserError(`${file} was written by a newer pi-swarm. Upgrade pi-swarm to open it.`);
  }
  return readJsonFile(file, DevicesFile).devices;
}

/** Returns the new device and its token. The token is not stored, and cannot be retrieved again. */
export async function addDevice(name: string): Promise<{ device: Device; token: string }> {
  const token = randomBytes(32).toString("base64url");
  const now = new Date().toISOString();
  const device: Device = {
    id: randomBytes(4).toString("hex"),
    name: toSingleLine(name, 60) || "Unnamed",
    tokenSha256: hash("sha256", token),
    pairedAt: now,
    lastSeenAt: now,
  };
  await updateDevices((devices) => [...devices, device]);
  return { device, token };
}

/** Returns the device that owns `token`. Only hashes are compared, so timing does not leak the token. */
export async function authenticateDevice(token: string): Promise<Device | undefined> {
  const digest = hash("sha256", token);
  const device = listDevices().find(({ tokenSha256 }) => tokenSha256 === digest);
  if (device === undefined) return undefined;
  const lastSeenAt = new Date().toISOString();
  // Ignore write errors: a full disk must not prevent the user from connecting to inspect a run.
  await updateDevices((devices) =>
    devices.map((entry) => (entry.id === device.id ? { ...entry, lastSeenAt } : entry)),
  ).catch(() => {});
  return device;
}

/** Throws `UserError` unless exactly one device matches `idOrName`. */
export function findDevice(idOrName: string): Device {
  const [device, duplicate] = listDevices().filter(({ id, name }) => id === idOrName || name === idOrName);
  if (device && !duplicate) return device;
  const cause = device ? `Several devices are named "${idOrName}"` : `No device has the id or name "${idOrName}"`;
  throw new UserError(`${cause}. Specify an id from \`pi-swarm hub devices\`.`);
}

export async function removeDevices(ids: readonly string[]): Promise<void> {
  await updateDevices((devices) => devices.filter(({ id }) => !ids.includes(id)));
}

async function updateDevices(transform: (devices: Device[]) => Device[]): Promise<void> {
  const file = getHubPath("devices.json");
  mkdirSync(getHubPath(), { recursive: true, mode: 0o700 });
  await withLock(`${file}.tickets`, () => {
    const content = { version: FORMAT_VERSION, devices: transform(listDevices()) };
    writeFileAtomic.sync(file, `${JSON.stringify(content, null, 2)}\n`, { mode: 0o600 });
  });
}
