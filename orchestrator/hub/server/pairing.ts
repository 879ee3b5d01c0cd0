/** The single active pairing code. It is invalidated by use, by expiry or by too many failed attempts. */
import { hash, randomInt } from "node:crypto";

export const PAIRING_CODE_TTL_MS = 5 * 60_000;
export const MAX_FAILED_PAIRING_ATTEMPTS = 5;

/** Omits visually ambiguous characters, because users may type the code. Ten characters provide 49 bits. */
const PAIRING_CODE_ALPHABET = "23456789ABCDEFGHJKMNPQRSTVWXYZ";

export class PairingCodeStore {
  #activeCode: { readonly digest: string; readonly expiresAt: number; failedAttemptCount: number } | undefined;

  issueCode(): string {
    const generateGroup = (): string =>
      Array.from({ length: 5 }, () => PAIRING_CODE_ALPHABET[randomInt(PAIRING_CODE_ALPHABET.length)]).join("");
    const code = `${generateGroup()}-${generateGroup()}`;
    this.#activeCode = {
      digest: hashPairingCode(code),
      expiresAt: Date.now() + PAIRING_CODE_TTL_MS,
      failedAttemptCount: 0,
    };
    return code;
  }

  redeemCode(code: string): boolean {
    const activeCode = this.#activeCode;
    if (activeCode === undefined || Date.now() >= activeCode.expiresAt) return false;
    const isMatch = hashPairingCode(code) === activeCode.digest;
    if (!isMatch) activeCode.failedAttemptCount++;
    if (isMatch || activeCode.failedAttemptCount >= MAX_FAILED_PAIRING_ATTEMPTS) this.#activeCode = undefined;
    return isMatch;
  }
}

function hashPairingCode(code: string): string {
  return hash("sha256", code.toUpperCase().replace(/[\s-]/g, ""));
}
