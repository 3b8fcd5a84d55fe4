// Finds the page for an address, and keeps it fresh. A page is a function from its address to its elements.

import { refusalBox, submitting } from "./actions.js";
import { agent, agents } from "./agents.js";
import { get, signIn, signOut } from "./api.js";
import { approval, approvals } from "./approvals.js";
import { child } from "./child.js";
import { context, contexts } from "./contexts.js";
import { h, patch } from "./dom.js";
import { overview } from "./overview.js";
import { button, field, heading } from "./parts.js";
import { plan, plans } from "./plans.js";
import { task } from "./task.js";
import { tasks } from "./tasks.js";
import { usage } from "./usage.js";
import { sentence } from "./words.js";

// Each has the least number of seconds between two looks.
const PAGES = [
  ["/", overview, 2],
  ["/tasks", tasks, 2],
  ["/tasks/*", task, 1],
  ["/tasks/*/children/*", child, 1],
  ["/approvals", approvals, 2],
  ["/approvals/*", approval, 2],
  ["/agents", agents, 3],
  ["/agents/*", agent, 3],
  ["/plans", plans, 10],
  ["/plans/*", plan, 10],
  ["/contexts", contexts, 10],
  ["/contexts/turns", context, 5],
  ["/usage", usage, 60],
];
const MENU = {
  "": "Overview",
  tasks: "Tasks",
  approvals: "Approvals",
  agents: "Agents",
  plans: "Plans",
  contexts: "Contexts",
  usage: "Usage",
};
// A page that is slow to make is made less often, so that watching takes little from the work.
const REST = 10;

const [top, trouble, main] = ["#top", "#trouble", "main"].map((selector) => document.querySelector(selector));
let me, timer, shownPath;
let turn = 0;

function drawTop(here) {
  const link = ([name, words]) =>
    h("a", { href: `#/${name}`, "aria-current": here.split("/")[1] === name && "page" }, words);
  const leave = () => signOut().finally(() => location.reload());
  patch(
    top,
    h(
      "div",
      h("a.brand", { href: "#/" }, h("img", { src: "console/icon.svg", alt: "" }), "Muster"),
      me &&
        h(
          "nav",
          { "aria-label": "Pages" },
          Object.entries(MENU)
            .filter(([name]) => me.isOperator || name === "approvals")
            .map(link),
        ),
      me && h(".me", h("span", me.caller), button("Sign out", leave)),
    ),
  );
}

function show(here, content) {
  drawTop(here);
  const isNew = here !== shownPath;
  if (isNew) {
    main.replaceChildren();
    document.querySelector("dialog")?.close();
  }
  patch(main, h("div", content));
  document.title = `${main.querySelector("h1").textContent} · Muster`;
  if (!isNew) return;
  if (shownPath !== undefined) main.focus({ preventScroll: true });
  shownPath = here;
  scrollTo(0, 0);
  for (const mark of main.querySelectorAll("mark")) mark.parentElement.scrollTop = mark.offsetTop - 100;
}

function askForToken(why) {
  me = undefined;
  trouble.replaceChildren();
  const onsubmit = submitting(async ({ token }) => {
    await signIn({ token });
    look();
  });
  const token = h("input", { name: "token", type: "password", required: true, autocomplete: "current-password" });
  show(
    "sign in",
    h(
      "form.card.door",
      { onsubmit },
      h("h1", "Sign in"),
      why && h("p.caution", sentence(why)),
      field("Token", token, [
        "A key from ",
        h("code", "muster keys create"),
        ", or what is in ",
        h("code", "operator.token"),
        " in the data directory.",
      ]),
      refusalBox(),
      h("button.primary", "Sign in"),
    ),
  );
  token.focus();
}

async function look() {
  clearTimeout(timer);
  const [own, began] = [++turn, performance.now()];
  const { pathname: here, searchParams } = new URL(`https://console/${location.hash.replace(/^#\/*/, "")}`);
  const match = (pattern) => new RegExp(`^${pattern.replaceAll("*", "([^/]+)")}$`).exec(here);
  const [pattern, page, seconds = 5] = PAGES.find(([pattern]) => match(pattern)) ?? [];
  try {
    const [, invitation] = match("/welcome/*") ?? [];
    if (invitation) {
      history.replaceState(null, "", "#/");
      me = undefined;
      return await signIn({ invitation }).then(look, (error) =>
        get("/me").then(look, () => askForToken(error.message)),
      );
    }
    me ??= await get("/me");
    if (!me.isOperator && here === "/") return location.replace("#/approvals");
    if (!page) throw new Error("there is no such page");
    const content = await page(Object.fromEntries(searchParams), ...match(pattern).slice(1).map(decodeURIComponent));
    if (own !== turn || !content) return;
    trouble.replaceChildren();
    show(here, content);
  } catch (error) {
    if (own !== turn) return;
    if (error.code === "unauthorized") return askForToken(me && error.message);
    if (error.code === "unavailable" && here === shownPath) {
      patch(trouble, h("div", h("p", `This page is out of date: ${error.message}. It keeps trying.`)));
    } else {
      trouble.replaceChildren();
      show(here, [heading("This cannot be shown"), h("p.caution", sentence(error.message))]);
    }
  }
  const rest = Math.max(seconds * 1000, Math.min(60_000, REST * (performance.now() - began)));
  timer = setTimeout(() => document.hidden || look(), rest);
}

addEventListener("hashchange", look);
addEventListener("stale", look);
document.addEventListener("visibilitychange", () => document.hidden || !me || look());
look();
