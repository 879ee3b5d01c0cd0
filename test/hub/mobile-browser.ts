// Headless Chromium with a mobile viewport. If SCREENSHOTS names a directory, `checkLayout` saves screenshots there.
import { join } from "node:path";
import { chromium } from "playwright-core";
import { expect, onTestFinished } from "vitest";
import which from "which";

const VIEWPORT_WIDTH_PIXELS = 390;

/**
 * Chromium's executable name varies by distribution. If CI is set, a missing browser fails the tests instead of
 * skipping them.
 */
const executablePath = ["chromium", "chromium-browser", "google-chrome"]
  .map((name) => which.sync(name, { nothrow: true }))
  .find(Boolean);
export const shouldSkipBrowserTests = executablePath === undefined && !process.env.CI;

export async function openMobileBrowser() {
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  onTestFinished(() => browser.close());
  const context = await browser.newContext({
    viewport: { width: VIEWPORT_WIDTH_PIXELS, height: 844 },
    deviceScaleFactor: process.env.SCREENSHOTS ? 1.5 : 1,
    isMobile: true,
    hasTouch: true,
  });
  const page = await context.newPage();
  page.setDefaultTimeout(60_000);
  const errors = [];
  const origins = new Set();
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => {
    if (message.text().includes("Content Security Policy")) errors.push(message.text());
  });
  page.on("request", (request) => origins.add(new URL(request.url()).origin));
  page.on("dialog", (dialog) => dialog.accept());
  return {
    page,
    errors,
    origins,
    waitForText: (pattern) => expect.poll(() => page.locator("body").innerText()).toMatch(pattern),
    tapLink: (name) => page.getByRole("link", { name }).first().tap(),
    tapButton: (name) => page.getByRole("button", { name, exact: true }).tap(),
    /** Fills the only text box, taps `buttonName`, and waits until the hub has accepted the text. */
    async submitText(text, buttonName) {
      await page.getByRole("textbox").fill(text);
      await this.tapButton(buttonName);
      await expect.poll(() => page.getByRole("textbox").inputValue()).toBe("");
    },
    /** Asserts that no content overflows the viewport's width, and saves dark and light screenshots if requested. */
    async checkLayout(name) {
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(VIEWPORT_WIDTH_PIXELS);
      for (const colorScheme of process.env.SCREENSHOTS ? ["dark", "light"] : []) {
        await page.emulateMedia({ colorScheme });
        await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${colorScheme}.png`) });
      }
    },
  };
}
