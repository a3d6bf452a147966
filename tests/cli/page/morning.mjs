// These scenarios do a whole morning's review, on a desktop and on a phone.

import assert from "node:assert/strict";
import { audit, dialogs, follow, page, press, resume, run, sees, settled } from "./browser.mjs";

const PRICING = '.file[data-path="shop/pricing.py"]';
const line = (text) => page.locator(`${PRICING} [data-n]`, { hasText: text }).last();

async function answer(isPhone) {
  await sees("How large may a discount be?", "#row-t");
  const headings = await page.locator("main h2").allTextContents();
  assert.deepEqual(headings, ["Needs you", "Ready to merge", "Failed"]);
  await sees("my app:", "#row-t");
  const choice = await page.getByRole("button", { name: "50", exact: true }).boundingBox();
  assert.ok(choice.y + choice.height < (isPhone ? 667 : 900), "the first screen has no question");
  await audit("morning");
  await press("50");
  await sees("running", "#section-3");
  resume("work");
  await sees("Add discount codes", "#section-2");
}

async function read(isPhone) {
  await follow("Add discount codes");
  await sees("never stacks", "#lead strong");
  await sees("Codes are case-sensitive", "#lead");
  assert.equal(await page.locator("#files button").count(), 49);
  await sees("A program wrote this file", '[data-path$="yarn.lock"]');
  await sees("An empty cart is covered now", ".judge");
  await sees("total([]), 0", ".changed-test .good");
  await sees(/discounted is checked by .*test_a_code_takes_its_share/, PRICING);
  await sees(/describe is checked by no test/, PRICING);
  const found = page.locator(`${PRICING} .margin:has(.finding) + [data-n]`);
  assert.match(await found.textContent(), /CODES\[code\]/);
  const [note, code] = [await page.locator(".finding").boundingBox(), await found.boundingBox()];
  const isBeside = note.x > code.x + code.width && Math.abs(note.y - code.y) < 1;
  assert.ok(isPhone ? note.y < code.y : isBeside, "the finding is misplaced");
  await sees("code=", `${PRICING} .added mark`);
  await sees("return", `${PRICING} .k`);
  await audit("task");

  await page.locator("#files button", { hasText: "pricing.py" }).last().click();
  await page.locator(`${PRICING} .gap`).first().click();
  await sees("Prices are whole cents", PRICING);
  await page.locator('[data-path="tests/test_pricing.py"]').getByLabel("Viewed").check();
  if (isPhone) return;
  await press("Side by side");
  await page.locator(`${PRICING} .side-by-side .removed + .added`).first().waitFor();
  await page.locator("#files button", { hasText: "pricing.py" }).last().click();
  await audit("side-by-side");
  await press("Side by side");
  await page.locator(".side-by-side").first().waitFor({ state: "detached" });
}

async function comment() {
  await line("CODES[code]").click();
  await page.keyboard.type("Ignore an unknown code.");
  await page.keyboard.press("Control+Enter");
  await page.keyboard.press("Escape");
  for (const key of "nnnnnpnc") await page.keyboard.press(key);
  await page.keyboard.type("Say <b>percent</b> here.");
  await page.reload();
  await sees("Your comment on shop/pricing.py, line", PRICING);
  assert.equal(await page.locator(`${PRICING} .draft`).count(), 2);
  assert.equal(await page.locator("#files .is-viewed").count(), 1);
  await page.locator("#files button", { hasText: "pricing.py" }).last().click();
  await audit("comments");
  await press("Send back with 2 comments");
  await sees("Unknown codes are ignored now", "#lead");
  await sees("proven", ".task");
}

async function merge() {
  assert.equal(await page.locator(".draft").count(), 0);
  await press("Changes since my comment");
  await sees("1 file, +2 -2", "#toolbar");
  await sees("CODES.get(code, 0)", `${PRICING} .added`);
  await audit("follow-up");
  await page.keyboard.press("m");
  await sees("merged, proven", ".task");
  assert.match(dialogs.asked.join(), /Merge into main: “Add discount codes”/);

  await settled();
  await follow("Morning");
  await sees("Add discount codes", "#section-5");
  await page.keyboard.press("j");
  await page.keyboard.press("b");
  await page.keyboard.type("Use British spelling");
  await page.keyboard.press("Control+Enter");
  await sees("Reopened readme", "#news");
}

async function review(width, height) {
  await page.setViewportSize({ width, height });
  await answer(width < 400);
  await read(width < 400);
  await comment();
  await merge();
}

await run({ desktop: () => review(1280, 900), phone: () => review(375, 667) });
