// These scenarios visit every view, and take one task from its creation to its merge.

import assert from "node:assert/strict";
import {
  audit,
  faults,
  follow,
  nightsmith,
  open,
  origin,
  page,
  press,
  resume,
  run,
  sees,
} from "./browser.mjs";

async function tabTo(selector) {
  await page.locator(selector).waitFor();
  for (let left = 30; left > 0; left--) {
    await page.keyboard.press("Tab");
    if (await page.locator(`${selector}:focus`).count()) return;
  }
  assert.fail(`Tab does not reach ${selector}`);
}

await run({
  async story() {
    await follow("New task");
    await page.getByLabel("Title").fill("Fix the value");
    await press("Create");
    await sees("Reading the tests", "#live");
    await page.locator("#words").fill("Leave the tests");
    resume("agent");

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
    await sees("mended", ".judge .added");
    assert.deepEqual(await page.locator(".judge header b").allTextContents(), ["tests/a"]);
    const [{ id }] = JSON.parse(nightsmith("list", "--json"));
    nightsmith("retry", id);
    await sees("7 iterations", ".task");
    await sees("review", ".task");
    await press("Approve");
    await sees("has changed since you looked", "#news");
    await page.locator("[name=seen][value]").waitFor({ state: "attached" });
    await press("Approve");
    await sees("done, waived", ".task");
    await follow("Receipt");
    await sees("The test was wrong", "#side-Receipt");
    await press("Merge into main");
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
    await sees("No task matches.");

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
      ["new", "Create", "#new"],
      ["tasks/c/edit", "Save", "#edit"],
      ["nowhere", "There is no such page", "main"],
    ];
    for (const width of [1280, 360]) {
      await page.setViewportSize({ width, height: 800 });
      for (const [path, text, within] of views) {
        await open(path, text, within);
        await audit(path);
        assert.equal(await page.locator("main img, main script").count(), 0, path);
        assert.equal(await page.evaluate(() => "ran" in window), false, path);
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
    await open("tasks/t", "Iteration 1");
    await page.evaluate(() => {
      window.waits = [];
      const observer = new PerformanceObserver((list) => window.waits.push(...list.getEntries()));
      observer.observe({ type: "longtask" });
    });
    await follow("Diff");
    await press("This change is large. Show it");
    await page.locator(".is-long .block").first().waitFor();
    await page.waitForFunction(() => {
      scrollTo(0, document.body.scrollHeight);
      const last = [...document.querySelectorAll(".block")].at(-1).lastChild;
      return (
        last.textContent === "line 20000 of many" && last.getBoundingClientRect().top < innerHeight
      );
    });
    const longest = await page.evaluate(() =>
      Math.max(0, ...window.waits.map((it) => it.duration)),
    );
    console.log(`The page was busy for at most ${longest} ms at a time.`);
  },
});
