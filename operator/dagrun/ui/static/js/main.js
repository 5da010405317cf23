// Opens the page that the address names, and draws it whenever anything changes.
// A page has a `feed`, `view(route)`, `title()` and `close()`.

import { ask } from "./api.js";
import { h, render } from "./dom.js";
import { stopClocks } from "./format.js";
import { drawWith, redraw } from "./frame.js";
import { freshness } from "./freshness.js";
import { guardInput } from "./input.js";
import { handleShortcut } from "./keys.js";
import { overlays } from "./overlays.js";
import { QueuePage } from "./queue.js";
import { currentRoute } from "./route.js";
import { RunPage } from "./run/page.js";
import { RunsPage } from "./runs.js";
import { restoreTheme, topbar } from "./topbar.js";

restoreTheme();
const context = await ask("context");
let page = null;
let pageKey = null;

function draw() {
  const route = currentRoute(context.namespace);
  const key = JSON.stringify([route.namespace, route.page, route.run, route.days]);
  if (key !== pageKey) {
    page?.close();
    stopClocks(false);
    const Page = route.run ? RunPage : route.page === "queue" ? QueuePage : RunsPage;
    [page, pageKey] = [new Page(route, context), key];
  }
  const fresh = freshness(page.feed);
  // In the list of runs, an operator may be at work on some of them, so each has its own clock.
  const stale = page instanceof RunsPage ? Boolean(page.feed.trouble) : fresh.staleSince;
  stopClocks(stale);
  document.title = `${page.title()} · dagrun`;
  render(document.getElementById("app"), [
    topbar(route, fresh),
    fresh.warning,
    h("main", { key, class: stale && fresh.label !== "Archive" && "stale" }, page.view(route)),
    overlays(),
  ]);
}

guardInput();
addEventListener("hashchange", redraw);
addEventListener("keydown", handleShortcut);
setInterval(redraw, 1000);
drawWith(draw);
