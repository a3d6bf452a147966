// This module starts the browser for a file of scenarios: node FILE SCENARIO LINK

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const { chromium } = require("playwright-core");
const axe = require("axe-core");

const { HOME, NIGHTSMITH_TEST_SCREENSHOTS } = process.env;
export const [scenario, link] = process.argv.slice(2);
export const { origin } = new URL(link);
const browser = await chromium.launch({ executablePath: `${HOME}/bin/chromium-headless-shell` });
export const page = await browser.newPage({
  deviceScaleFactor: NIGHTSMITH_TEST_SCREENSHOTS ? 1.25 : 1,
});
page.setDefaultTimeout(120_000);

export const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (it) => it.text().includes("Security Policy") && faults.push(it.text()));
page.on("request", (it) => it.url().startsWith(origin) || faults.push(it.url()));

/** The questions that the page has asked, and whether the person agrees to the next. */
export const dialogs = { asked: [], agrees: true };
page.on("dialog", (dialog) => {
  dialogs.asked.push(dialog.message());
  return dialogs.agrees ? dialog.accept() : dialog.dismiss();
});

export const sees = (text, within = "main") =>
  page.locator(within).getByText(text).first().waitFor();
export const nightsmith = (...args) => execFileSync("nightsmith", args).toString();
export const show = (id) => JSON.parse(nightsmith("show", id, "--json"));
export const resume = (name) => writeFileSync(`${HOME}/past-${name}`, "");
export const follow = (name) => page.getByRole("link", { name }).first().click();
export const button = (name, within = "body") =>
  page.locator(within).getByRole("button", { name, exact: true });
export const press = (name, within) => button(name, within).click();
export const settled = () => page.locator("body:not(.sending)").waitFor();

export async function open(path, text, within) {
  await page.goto(`${origin}/#/${path}`);
  await sees(text, within);
}

/** Checks the view in both colour schemes with axe, and that it fits the screen and a thumb. */
export async function audit(name) {
  await settled();
  await page.locator("#news").evaluate((toast) => toast.replaceChildren());
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    if (NIGHTSMITH_TEST_SCREENSHOTS) {
      const file = `${name.replace(/\W/g, "-")}-${page.viewportSize().width}-${colorScheme}.png`;
      await page.screenshot({ path: `${NIGHTSMITH_TEST_SCREENSHOTS}/${file}` });
    }
    const found = await page.evaluate(async () => {
      const { violations } = await window.axe.run({ resultTypes: ["violations"] });
      const targets = [...document.querySelectorAll("button, select, textarea, nav a")];
      const isSmall = (it) => it.checkVisibility() && it.getBoundingClientRect().height < 44;
      return {
        violations: violations.map((it) => `${it.id}: ${it.nodes[0].html}`),
        small: innerWidth < 400 ? targets.filter(isSmall).map((it) => it.outerHTML) : [],
        overhang: document.documentElement.scrollWidth - innerWidth,
      };
    });
    assert.deepEqual({ name, ...found }, { name, violations: [], small: [], overhang: 0 });
  }
}

/** Signs in, and runs the one of `scenarios` that the command line names. */
export async function run(scenarios) {
  try {
    await page.goto(link);
    await sees("Morning");
    assert.equal(page.url(), `${origin}/#/morning`);
    await scenarios[scenario]();
    assert.deepEqual(faults, []);
  } catch (error) {
    console.error((await page.locator("body").innerText()).slice(0, 4000));
    throw error;
  } finally {
    await browser.close();
  }
}
