// What a person does in the browser, for `page.rs`: node page.mjs STORY LINK

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const { chromium } = require("playwright-core");
const axe = require("axe-core");

const [story, link] = process.argv.slice(2);
const { origin } = new URL(link);
const { HOME } = process.env;
const browser = await chromium.launch({ executablePath: `${HOME}/bin/chromium` });
const page = await browser.newPage();
page.setDefaultTimeout(120_000);

const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (it) => it.text().includes("Security Policy") && faults.push(it.text()));
page.on("request", (it) => it.url().startsWith(origin) || faults.push(it.url()));

const sees = (text, within = "main") => page.locator(within).getByText(text).first().waitFor();
const nightsmith = (...args) => execFileSync("nightsmith", args).toString();
const follow = (name) => page.getByRole("link", { name }).first().click();
const press = (name) => page.getByRole("button", { name, exact: true }).click();

async function tabTo(selector) {
  await page.locator(selector).waitFor();
  for (let left = 30; left > 0; left--) {
    await page.keyboard.press("Tab");
    if (await page.locator(`${selector}:focus`).count()) return;
  }
  assert.fail(`Tab does not reach ${selector}`);
}

const stories = {
  async story() {
    await follow("New task");
    await page.getByLabel("Title").fill("Fix the value");
    await press("Create");
    await sees("Reading the tests", "#live");
    await page.locator("#words").fill("Leave the tests");
    writeFileSync(`${HOME}/past-agent`, "");

    await sees("review", ".task");
    await sees("Iteration 3", "#timeline");
    assert.equal(await page.locator("#words").inputValue(), "Leave the tests");
    await page.locator("#words").fill("Leave the tests alone");
    await press("Send back");
    await sees("Iteration 4", "#timeline");
    await sees("review", ".task");

    await page.locator("#words").fill("The test was wrong");
    await follow("Morning");
    await sees("of $10.00", ".tiles");
    await follow("Fix the value");
    await follow("Diff");
    await sees("+mended", ".judge");
    assert.deepEqual(await page.locator(".judge summary b").allTextContents(), ["tests/a"]);
    const [{ id }] = JSON.parse(nightsmith("list", "--json"));
    nightsmith("retry", id);
    await sees("#7", ".task");
    await sees("review", ".task");
    await press("Approve");
    await sees("has changed since you looked", "#news");
    await page.locator("[name=seen][value]").waitFor({ state: "attached" });
    await press("Approve");
    await sees("done, waived", ".task");
    await follow("Receipt");
    await sees("The test was wrong", "#side-Receipt");
    await press("Merge");
    await sees("merged, waived", ".task");

    await follow("Board");
    await sees("Fix the value", "#column-done");
    const log = nightsmith("events", "--json").trim().split("\n");
    const started = log.map(JSON.parse).find((it) => it.event === "iteration_started");
    await page.getByLabel("Time").fill(String(started.seq));
    await sees("Fix the value", "#column-in_progress");
    await press("Back to now");
    await sees("Fix the value", "#column-done");
    await page.getByLabel("Search").fill("nothing like it");
    await page.locator(".card").waitFor({ state: "detached" });

    await follow("Board");
    await page.waitForFunction(() => document.querySelector("#search").value === "");

    await page.evaluate(() => localStorage.clear());
    await page.reload();
    await sees("You are not signed in");
  },

  async views() {
    const views = [
      ["morning", "onerror", ".rows"],
      ["board", "onerror", ".board"],
      ["tasks/c", "onerror", ".facts"],
      ["tasks/f", "onerror", "#reasons"],
      ["tasks/t?tab=Diff", "onerror", ".file"],
      ["tasks/t?tab=Receipt", "onerror", "#side-Receipt"],
      ["tasks/t?tab=Output", "onerror", "#side-Output"],
      ["graphs/g", "onerror", ".drawing"],
      ["graphs", "g", ".rows"],
      ["costs", "Budget, $10.00 a day", ".chart"],
      ["new", "Create", ".new"],
      ["nowhere", "There is no such page", "main"],
    ];
    await page.evaluate(axe.source);
    for (const [colorScheme, width] of [
      ["light", 1280],
      ["dark", 360],
    ]) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: 800 });
      for (const [path, text, within] of views) {
        await page.goto(`${origin}/#/${path}`);
        await sees(text, within);
        const found = await page.evaluate(async () => ({
          violations: (await window.axe.run()).violations.map(
            (it) => `${it.id}: ${it.nodes[0].html}`,
          ),
          markup: document.querySelectorAll("main img, main script").length,
          overhang: document.documentElement.scrollWidth - innerWidth,
          ran: "ran" in window,
        }));
        assert.deepEqual(
          { path, ...found },
          { path, violations: [], markup: 0, overhang: 0, ran: false },
        );
      }
    }
    await page.goto(`${origin}/#/new`);
    await sees("Create");
    await page.goto(`${origin}/#a:b/../../tasks/c`);
    await sees("onerror", ".facts");
    assert.deepEqual(faults, []);
    const refusal = page.waitForEvent("console", (it) => it.text().includes("Security Policy"));
    await page.evaluate(() => {
      document.body.innerHTML = '<img src="data:," onerror="window.ran = 1">';
    });
    await refusal;
    assert.equal(await page.evaluate(() => "ran" in window), false);
    await page.close();
    faults.length = 0;
  },

  async keyboard() {
    await tabTo(".rows a");
    await page.keyboard.press("Enter");
    await sees("Which store?", "#actions");
    await tabTo("#words");
    await page.keyboard.type("2");
    await tabTo("#action-answer");
    await page.keyboard.press("Enter");
    await sees("Which port?", "#actions");
  },

  async diff() {
    await follow("Fix the value");
    await sees("Iteration 1");
    await page.evaluate(() => {
      window.waits = [];
      const observer = new PerformanceObserver((list) => window.waits.push(...list.getEntries()));
      observer.observe({ type: "longtask" });
    });
    await follow("Diff");
    await page.locator(".block").first().waitFor();
    await page.keyboard.press("End");
    await page.waitForFunction(() => {
      const last = [...document.querySelectorAll(".block")].at(-1).lastChild;
      return (
        last.textContent === "+line 20000 of many" && last.getBoundingClientRect().top < innerHeight
      );
    });
    const longest = await page.evaluate(() =>
      Math.max(0, ...window.waits.map((it) => it.duration)),
    );
    console.log(`The page was busy for at most ${longest} ms at a time.`);
  },
};

try {
  await page.goto(link);
  await sees("Morning");
  assert.equal(page.url(), `${origin}/#/morning`);
  await stories[story]();
  assert.deepEqual(faults, []);
} catch (error) {
  console.error(await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}
