// These scenarios check that buttons do what they say, once, and that no view is a dead end.

import assert from "node:assert/strict";
import {
  audit,
  button,
  dialogs,
  follow,
  link,
  nightsmith,
  open,
  origin,
  page,
  press,
  resume,
  run,
  sees,
  settled,
  show,
} from "./browser.mjs";

/** Taps twice on the place of a button, the second time once the view has changed. */
async function tapTwice(name, afterwards) {
  const { x, y } = await button(name).boundingBox();
  await page.evaluate((text) => {
    const watcher = new MutationObserver(() => {
      if (!document.querySelector("#buttons").textContent.includes(text)) return;
      watcher.disconnect();
      document.querySelector("#buttons button").click();
      window.tapped = true;
    });
    watcher.observe(document.body, { subtree: true, childList: true });
  }, afterwards);
  await page.mouse.dblclick(x + 9, y + 9);
  await page.waitForFunction(() => window.tapped);
  await settled();
  assert.equal(await page.locator("#news.bad").count(), 0);
}

/** Presses a button whose answer is lost on the way back, and then presses it again. */
async function pressAndLoseTheAnswer(name) {
  let isLost = false;
  await page.route("**/page/**", async (route) => {
    if (isLost || route.request().method() !== "POST") return route.continue();
    isLost = true;
    await route.fetch();
    await route.abort();
  });
  await press(name);
  await sees("The server does not answer", "#news");
  await page.reload();
  await press(name);
  await page.locator("#news:not(.bad, .busy, :empty)").waitFor();
}

async function act(id, name, state) {
  await page.goto(`${origin}/#/tasks/${id}`);
  await page.locator(`#actions[data-task="${id}"]`).waitFor();
  await press(name);
  await sees(state, ".task .pill");
}

await run({
  async twice() {
    await open("tasks/goal", "Store the plan");
    await page.locator("#words").fill("Keep it small");
    await tapTwice("Store the plan", "Start");
    assert.equal(show("goal").autopilot, false);

    await follow("New task");
    await page.getByLabel("Title").fill("Only one");
    await page.getByLabel("For").selectOption("nobody yet");
    await pressAndLoseTheAnswer("Create");
    await sees("Only one", ".task");
    await page.locator("#words").fill("Only once");
    await pressAndLoseTheAnswer("Steer");
    await page.locator("#words").fill("Said at the start");
    await press("Start");
    await sees("queued", ".task");
  },

  async merge() {
    await open("tasks/child", "Merging also lands parent");
    dialogs.agrees = false;
    await press("Merge into main");
    assert.match(dialogs.asked[0], /also lands parent.*repair/s);
    dialogs.agrees = true;

    await act("t", "Merge into main", "running");
    await button("Withdraw the merge").waitFor();
    resume("repair");
    await follow("Show only what the repair changed");
    await sees("repaired", ".added");
    assert.equal(show("t").column, "ready_to_merge");
    await press("Merge into main");
    await sees("merged", ".task .pill");

    await act("blocked", "Merge into main", "merge waits");
    await sees("waits to be merged", "#holdups");
    await press("Withdraw the merge");
    await sees("done", ".task .pill");
    assert.equal(show("child").merge, null);
  },

  async deadEnds() {
    await open("tasks/card", "untriaged");
    await follow("Edit");
    await page.getByLabel("Title").fill("Renamed");
    await page.getByLabel("Validation").fill("true");
    await press("Save");
    await sees("Renamed", ".task");
    await act("card", "Plan it", "to be planned");
    await act("goal", "Start", "active");
    await press("Stop autopilot");
    await sees("Stopped autopilot", "#news");
    await act("chore", "Take it", "held by");
    await act("chore", "Finish", "done");
    await act("chore", "Archive", "archived");
    assert.match(dialogs.asked[0], /^Archive/);
    await act("chore", "Unarchive", /^done, unverified$/);

    await open("morning", "budget is used up", "#row-costly");
    await page.getByLabel("New budget").fill("$5");
    await press("Raise the budget");
    await sees("Set the budget", "#news");
    await act("costly", "Pause", "paused");
    await act("costly", "Unpause", "queued");

    await open("graphs/g", "blocked", ".task");
    await audit("graph");
    assert.ok(await page.locator(".drawing").evaluate((it) => it.scrollWidth <= it.clientWidth));
    await open("tasks/g.e", "Held up by", "#holdup-g\\.b");
    await press("Unarchive", "#holdups");
    await press("Retry", "#holdups");
    await sees("is ready", "#holdup-g\\.a");

    await open("board", "Elsewhere");
    await page.getByLabel("Project").selectOption("other");
    await page.locator("#card-card").waitFor({ state: "detached" });
    await sees("other:", ".card");
    await follow("New task");
    await page.getByLabel("Title").fill("Also elsewhere");
    await page.getByLabel("Project").selectOption({ index: 1 });
    await press("Create");
    await sees("other:", ".task");
  },

  async attempts() {
    await open("tasks/t?tab=Attempts", "Attempt 2, chosen");
    await audit("attempts");
    await follow("Compare with the chosen one");
    await sees("int(n / 2)", ".removed");
    await follow("An attempt at t");
    await press("Choose attempt 3");
    await sees("Attempt 3, chosen");
  },

  async place() {
    await open("tasks/t?tab=Diff", "line 300");
    await page.locator("#words").fill("Half a thought");
    await page.evaluate(() => scrollTo(0, 2000));
    await page.waitForFunction(() => history.state?.scrollY === 2000);
    await open("board", "Board", "h1");
    // The page may save its scroll position after the URL has changed and before `hashchange` fires.
    await page.evaluate(() => addEventListener("popstate", () => document.body.click()));
    for (const comeBack of [() => page.goBack(), () => page.reload()]) {
      await comeBack();
      await page.waitForFunction(() => scrollY === 2000);
      assert.equal(await page.locator("#words").inputValue(), "Half a thought");
    }

    await page.goto(`${origin}/#key=wrong`);
    await sees("not valid", "#news");
    await sees("Fix the value");
    await page.evaluate(() => localStorage.clear());
    await open("costs", "You are not signed in");
    await page.goto(link);
    await sees("Costs", "h1");
  },

  async longDiff() {
    const top = async (selector) => Math.round((await page.locator(selector).boundingBox()).y);
    await page.setViewportSize({ width: 900, height: 700 });
    await open("tasks/t?tab=Receipt", "Validation");
    await follow("Diff");
    await page.locator("#files button", { hasText: "part-30" }).click();
    await page.keyboard.press("n");
    await page.keyboard.press("n");
    const line = '[data-path="part-30"] [data-n="2"]';
    await page.locator(`${line}:focus`).waitFor();
    nightsmith("comment", "t", "Meanwhile");
    await button("Changes since my comment").waitFor();
    await page.locator(`${line}:focus`).waitFor();

    await page.waitForFunction(() => history.state?.scrollY === scrollY);
    const before = await top(line);
    await page.reload();
    assert.equal(await top(line), before);

    // The answer for the tab that Back leads to comes only after Forward has been pressed.
    const held = [];
    await page.route("**/page/tasks/t?*", (route) => held.push(route));
    for (const [move, tab] of [
      ["goBack", "Receipt"],
      ["goForward", "Diff"],
    ]) {
      await Promise.all([page.waitForRequest(`**/*tab=${tab}`), page[move]()]);
    }
    for (const route of held) {
      await route.continue();
      await (await route.request().response()).finished();
    }
    await page.unrouteAll();
    assert.equal(await top(line), before);
  },

  async live() {
    await open("tasks/t", "first step", "#live");
    await sees("warning 15", "#live");
    await page.locator("#live .output").first().selectText();
    resume("first");
    await sees("later warning", "#live");
    assert.match(await page.evaluate(() => String(getSelection())), /^first step\s*$/);
    await page.evaluate(() => getSelection().removeAllRanges());
    await sees("second step", "#live");
  },

  async claude() {
    await open("tasks/t", "Bash: echo looking", "#live");
    await audit("live");
    await page.locator("#words").fill("Use tabs");
    await press("Steer");
    await sees("told the agent", "#timeline");
    resume("tool");
    await sees("done, proven", ".task");
    await sees("Done.", "#lead");
  },
});
