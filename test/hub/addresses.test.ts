import { expect, test } from "vitest";
import { getTailscaleAddresses, isAllowedHost } from "../../orchestrator/hub/server/addresses.ts";

const OTHER_INTERFACES = {
  lo: ["127.0.0.1", "::1"],
  eth0: ["192.168.1.5"],
  wwan0: ["100.72.0.9"],
  utun2: ["100.96.0.2", "fd00::2"],
};
const LISTEN_ADDRESSES = ["127.0.0.1", "fd7a:115c:a1e0::5"];

function createInterfaceMap(addressesByName) {
  return Object.fromEntries(
    Object.entries(addressesByName).map(([name, addresses]) => [name, addresses.map((address) => ({ address }))]),
  );
}

test("CGNAT addresses on interfaces other than Tailscale's are not selected", () => {
  expect(getTailscaleAddresses(createInterfaceMap(OTHER_INTERFACES))).toEqual([]);
});

test.each(["tailscale0", "utun4"])("the Tailscale addresses of %s are selected, IPv4 first", (name) => {
  const addresses = ["fd7a:115c:a1e0::5", "fe80::5", "100.101.102.103"];
  const interfaces = createInterfaceMap({ ...OTHER_INTERFACES, [name]: addresses });
  expect(getTailscaleAddresses(interfaces)).toEqual(["100.101.102.103", "fd7a:115c:a1e0::5"]);
});

test("IPv4 addresses outside 100.64.0.0/10 are not selected", () => {
  const interfaces = createInterfaceMap({ tailscale0: ["100.63.0.1", "100.64.0.1", "100.128.0.1"] });
  expect(getTailscaleAddresses(interfaces)).toEqual(["100.64.0.1"]);
});

test.each(["127.0.0.1:7927", "localhost:9000", "[fd7a:115c:a1e0::5]:7927", "desk.tail1234.ts.net"])(
  "the Host header %j is allowed",
  (host) => expect(isAllowedHost({ host }, LISTEN_ADDRESSES)).toBe(true),
);

test.each([undefined, "", "example.com", "127.0.0.1.example.com", "ts.net.example.com"])(
  "the Host header %j is rejected",
  (host) => expect(isAllowedHost({ host }, LISTEN_ADDRESSES)).toBe(false),
);
