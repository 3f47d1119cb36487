// The stories page: the detector's latest stories, and its mutes.

import { post } from "./api.js";
import { barChart } from "./chart.js";
import { byId, count, element, showProblem } from "./dom.js";

const REFRESH_MS = 10_000;
const MIN_FRAMES_DRAWN = 10;
const KINDS = {
  event: "Phrase surging",
  change: "Phrase stopped",
  value: "Value surging",
  novel: "New value",
  number: "Number shifted",
  volume: "Volume changed",
};
let shown = ""; // The last answer. Drawing the same again would only drop the user's focus and selection.

function when(seconds) {
  const time = new Date(1000 * seconds);
  const day = time.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  return time.toLocaleString(undefined, { ...day, hour: "numeric", minute: "2-digit" });
}

const text = (string) => element("bdi", {}, string);
const listed = (strings, separator) => strings.flatMap((each, at) => [at ? separator : "", text(each)]);
const rounded = (number) => count(number < 10 ? Math.round(10 * number) / 10 : Math.round(number));

function figure(curve, story) {
  const [start, end, documents, expected] = curve.frames.at(-1);
  const first = Math.min(story.start, story.end - MIN_FRAMES_DRAWN * (end - start));
  const latest = `${rounded(documents)} documents in the last frame, usually ${rounded(expected)}`;
  const title = curve === story.curves[0] ? [] : [text(curve.title), ": "];
  const chart = barChart(curve.frames, first, story.end, { ends: [when(first), when(story.end)], title: latest });
  return element("figure", {}, element("figcaption", {}, ...title, latest), chart);
}

function card(story) {
  const [title, ...others] = story.phrases;
  const kind = story.curves[0].kind;
  const facts = element(
    "div",
    { className: "facts" },
    element("b", {}, story.is_ongoing ? "Ongoing" : "Over"),
    element("span", {}, KINDS[kind] ?? kind),
    element("span", {}, story.is_ongoing ? `since ${when(story.start)}` : `${when(story.start)} to ${when(story.end)}`),
    element("span", {}, ...listed(story.streams.slice(0, 8), ", ")),
  );
  const examples = story.examples.slice(0, 3).map(
    (example) => element("blockquote", { dir: "auto" }, example.text ?? `Document ${JSON.stringify(example.id)}`),
  );
  const words = element(
    "div",
    {},
    facts,
    element("h2", {}, text(title)),
    others.length ? element("p", { className: "muted" }, "Also: ", ...listed(others.slice(0, 5), " · ")) : "",
    ...examples,
    element("button", { onclick: () => askToMute(story.to_mute) }, "Mute…"),
  );
  const figures = element("div", {}, ...story.curves.map((curve) => figure(curve, story)));
  return element("article", { className: `card story ${story.is_ongoing ? "ongoing" : ""}` }, words, figures);
}

function muteRow({ phrase, until }) {
  const unmute = () => request("unmute", { phrase }, "✓ Unmuted");
  return element(
    "div",
    {},
    text(phrase),
    element("span", { className: "muted" }, until ? `until ${when(until)}` : "until unmuted"),
    element("button", { onclick: unmute }, "Unmute"),
  );
}

function show(answer) {
  if (shown === JSON.stringify(answer)) return;
  shown = JSON.stringify(answer);
  byId("topic").textContent = answer.topic;
  byId("quiet").hidden = answer.stories.length > 0;
  byId("stories").replaceChildren(...answer.stories.map(card));
  byId("muted").hidden = !answer.mutes.length;
  byId("mutes").replaceChildren(...answer.mutes.map(muteRow));
}

async function request(action, body, done) {
  byId("status").textContent = "";
  try {
    show(await post(`stories/${action}`, body));
    byId("status").textContent = done ?? "";
    showProblem("");
  } catch (error) {
    showProblem(`${done ? "That was not done" : "This page may be out of date"}: ${error.message}.`);
  }
}

function askToMute(phrase) {
  byId("mute-phrase").value = phrase;
  byId("mute").returnValue = "";
  byId("mute").showModal();
}

byId("mute").onclose = () => {
  if (byId("mute").returnValue !== "mute") return;
  const seconds = Number(byId("mute-seconds").value) || null;
  request("mute", { phrase: byId("mute-phrase").value, seconds }, "✓ Muted from the next frame on");
};

async function keepUpToDate() {
  if (!document.hidden || !shown) await request("list", {});
  setTimeout(keepUpToDate, REFRESH_MS);
}

keepUpToDate();
