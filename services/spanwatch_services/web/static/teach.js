// The teaching page: which record is shown, saving it, undo, and the keys.

import { post, Refusal } from "./api.js";
import { lineChart } from "./chart.js";
import { byId, count, element, showProblem } from "./dom.js";
import { Editor } from "./editor.js";
import { fromTuples, toTuples } from "./spans.js";

const UNDO_STEPS = 100;
const SEARCH_DELAY_MS = 150;
const REASONS = {
  doubtful: "The model is unsure of this one",
  unfamiliar: "This one has words that the model has not been taught",
  "no spans": "The model finds nothing here. Did it miss something?",
  random: "Drawn at random, to measure the model",
  "near-copy": "All that is left is much like what you have seen",
};
const isReview = location.pathname.endsWith("/review");

// What this tab keeps through a reload.
const tab = {
  writes: null, // Where examples go. If that changes, so has the job, and the rest is forgotten.
  draft: null, // {key, tuples}: the record on show, with its tuples if they were edited.
  history: [], // For undo: a draft as it was left, with the `previous` and `saved` tuples if it was saved.
  postponed: [], // Drafts that an undo or a search interrupted.
  labels: [], // In the order of their keys. Includes those that no example has yet.
  ...JSON.parse(sessionStorage.getItem("teach")),
};
let record = null;
let progress = null;
let isEdited = false;
let isBusy = false;
let curveRequests = 0;

const editor = new Editor(byId("text"), { hueOf, onChange: onEdit });

// Talking to the server

async function call(action, body) {
  const answer = await post(`teaching/${action}`, body);
  showProgress(answer.progress);
  return answer.result;
}

// Runs one action at a time, so that a key pressed twice can't accept a record unseen.
async function act(action) {
  if (isBusy) return;
  isBusy = true;
  document.body.ariaBusy = "true";
  byId("status").textContent = "";
  try {
    await action();
    showProblem("");
    updateCurve();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    showProblem(`That was not done: ${error.message}.`);
  } finally {
    isBusy = false;
    document.body.ariaBusy = "false";
    onEdit();
  }
}

// The record of a draft, or null if the server no longer has it.
function reopen(draft) {
  return call("open", { key: draft.key }).catch((error) => {
    if (error.body?.reason !== "unknown_record") throw error;
    return null;
  });
}

async function start() {
  const draft = tab.draft;
  const view = draft && (await reopen(draft));
  if (view && tab.draft) show(view, draft.tuples);
  else await next();
}

async function next(skippedToo = false) {
  while (tab.postponed.length) {
    const view = await reopen(tab.postponed.at(-1));
    const draft = tab.postponed.pop();
    if (view && draft && !view.saved) return show(view, draft.tuples);
  }
  show(await call("next", { skipped_too: skippedToo }));
}

async function save(tuples) {
  const previous = record.saved;
  try {
    record.saved = await call("save", { key: record.key, spans: tuples, previous });
  } catch (error) {
    if (error.body?.reason === "conflict") {
      record.saved = error.body.saved;
      error.message += ". Do it again to replace that work, or skip to keep it";
    }
    throw error;
  }
  byId("status").textContent = tuples ? `✓ Saved to ${progress.writes}` : `✓ Deleted from ${progress.writes}`;
  remember({ key: record.key, tuples: toTuples(record.tokens, editor.spans), previous, saved: record.saved });
  await next();
}

async function skip() {
  const draft = tab.draft;
  await next();
  remember(draft);
}

async function undo() {
  if (record && editor.canUndo) return editor.undo();
  const step = tab.history.at(-1);
  if (!step) return;
  if ("saved" in step) {
    await call("save", { key: step.key, spans: step.previous, previous: step.saved }).catch((error) => {
      if (["conflict", "unknown_record"].includes(error.body?.reason)) tab.history.pop(); // It never will work.
      throw error;
    });
    byId("status").textContent = `✓ Undone in ${progress.writes}`;
  }
  tab.history.pop();
  await interrupt(step);
}

async function interrupt(draft) {
  const view = await call("open", { key: draft.key });
  if (record?.key !== draft.key && tab.draft) tab.postponed.push(tab.draft);
  show(view, draft.tuples);
}

function remember(step) {
  tab.history = [...tab.history, step].slice(-UNDO_STEPS);
}

// Showing

function show(view, tuples) {
  record = view;
  isEdited = Boolean(tuples);
  byId("editor").hidden = !view;
  byId("done").hidden = Boolean(view);
  if (!view) return showDone();
  const guess = view.guess.map((span) => [span.start, span.end, span.label, span.confidence]);
  byId("reason").textContent = view.saved ? "An example that is already saved" : (REASONS[view.reason] ?? "");
  byId("record-id").textContent = typeof view.id === "object" ? "" : view.id;
  byId("forget").hidden = !view.saved;
  editor.show(view, fromTuples(view.tokens, tuples ?? view.saved ?? guess));
  byId("text").focus({ preventScroll: true });
  scrollTo(0, 0);
}

function showDone() {
  const left = progress.left;
  byId("done-title").textContent = left ? "You have seen every record" : "Nothing is left to teach";
  byId("done-text").textContent = isReview
    ? `Classifiers that run with --review-below copy the records that they doubt to ${progress.reads}. Masked ones are left out.`
    : `Make a model of the examples with: spanwatch train ${progress.writes} --out my.model`;
  byId("again").textContent = left ? `Go through the ${count(left)} skipped` : "Look again";
  byId("again").hidden = !left && !isReview;
}

function onEdit() {
  if (!progress) return;
  const tuples = record && (isEdited || editor.canUndo) ? toTuples(record.tokens, editor.spans) : null;
  tab.draft = record && { key: record.key, tuples };
  sessionStorage.setItem("teach", JSON.stringify(tab));
  byId("undo").disabled = byId("undo-last").disabled = !(record && editor.canUndo) && !tab.history.length;
  byId("hint").replaceChildren(...hint());
}

function hint() {
  if (!editor.selection) {
    const how = matchMedia("(hover: none)").matches ? "Tap a first and a last word" : "Select words";
    return [`${how}, then ${tab.labels.length ? "choose a label. Accept when all spans are right" : "name a label"}.`];
  }
  const words = element("bdi", {}, [...editor.selectedText].slice(0, 60).join(""));
  return ["“", words, "”", editor.currentSpan ? ` in ${editor.currentSpan.label}` : ": choose a label."];
}

function showProgress(latest) {
  progress = latest;
  if (tab.writes !== progress.writes) {
    Object.assign(tab, { writes: progress.writes, draft: null, history: [], postponed: [], labels: [] });
  }
  byId("route").replaceChildren(element("bdi", {}, progress.reads), " → ", element("bdi", {}, progress.writes));
  byId("examples").textContent = count(progress.examples);
  byId("left").textContent = count(progress.left);
  showLabels(Object.keys(progress.labels));
  if (!byId("search").value) showList(progress.recent.length ? "Latest examples" : "", progress.recent);
}

// The curve can take a while, so only one request for it is ever under way.
async function updateCurve() {
  if (++curveRequests > 1) return;
  while (curveRequests) {
    const wanted = curveRequests;
    await post("teaching/curve", {}).then(showCurve, () => {}); // The next action reports a server's problem.
    curveRequests -= wanted;
  }
}

function showCurve(points) {
  const curve = points.map(([examples, f1]) => [examples, 100 * f1]);
  const ends = [`${curve[0]?.[0]}`, `${curve.at(-1)?.[0]} examples`];
  byId("f1").textContent = curve.length ? Math.round(curve.at(-1)[1]) : "–";
  byId("curve").replaceChildren(lineChart(curve, { top: 100, ends, title: "F1 by number of examples" }));
}

function hueOf(label) {
  return (215 + 137.5 * tab.labels.indexOf(label)) % 360;
}

function showLabels(added) {
  tab.labels = [...new Set([...tab.labels, ...added])];
  const spans = new Map(Object.entries(progress.labels));
  const chips = tab.labels.map((label, at) => {
    const key = at < 9 ? element("kbd", {}, `${at + 1}`) : "";
    const used = spans.get(label) ? element("small", {}, count(spans.get(label))) : "";
    const chip = element("button", { className: "chip" }, key, element("bdi", {}, label), used);
    chip.style.setProperty("--hue", hueOf(label));
    chip.onclick = (event) => applyLabel(label, event.shiftKey);
    return chip;
  });
  byId("labels").replaceChildren(...chips);
  byId("label-names").replaceChildren(...tab.labels.map((value) => element("option", { value })));
}

function applyLabel(label, nest) {
  if (!isBusy) editor.label(label, nest);
  byId("text").focus({ preventScroll: true });
}

function showList(title, excerpts) {
  const rows = excerpts.map(({ key, text, is_taught }) => {
    const taught = is_taught ? element("span", { className: "taught", title: "Taught" }, "✓") : "";
    return element("button", { onclick: () => act(() => interrupt({ key })) }, element("bdi", {}, text), taught);
  });
  byId("list-title").textContent = title;
  byId("list").replaceChildren(...rows);
}

async function search() {
  const query = byId("search").value;
  if (!query) return showProgress(progress);
  const found = await call("search", { query }).catch((error) => showProblem(`Can't search: ${error.message}.`));
  if (found && query === byId("search").value) showList(found.length ? "Found" : "No record holds that", found);
}

// Keys and buttons

const accept = () => record && act(() => save(toTuples(record.tokens, editor.spans)));

const KEYS = {
  ArrowRight: (event) => editor.moveRight(1, event.shiftKey),
  ArrowLeft: (event) => editor.moveRight(-1, event.shiftKey),
  ArrowDown: () => editor.moveToSpan(1),
  ArrowUp: () => editor.moveToSpan(-1),
  Home: (event) => editor.moveTo(0, event.shiftKey),
  End: (event) => editor.moveTo(Infinity, event.shiftKey),
  Delete: () => editor.remove(),
  Backspace: () => editor.remove(),
  Escape: () => editor.select(null),
  Enter: (event) => event.repeat || accept(),
  s: () => record && act(skip),
  u: () => act(undo),
  n: () => byId("label-name").focus(),
  "/": () => (byId("search").focus(), byId("search").select()),
};

function actionFor(event) {
  // On a keyboard with another alphabet, a letter is known by its place.
  const typed = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const key = /^[ -~]+$/.test(typed) ? typed : event.code.replace("Key", "").toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey) return key === "z" && !event.shiftKey && KEYS.u;
  const digit = event.code.match(/^(?:Digit|Numpad)([1-9])$/)?.[1];
  const label = tab.labels[digit - 1];
  return label === undefined ? KEYS[key] : () => applyLabel(label, event.shiftKey);
}

addEventListener("keydown", (event) => {
  if (event.target.closest("input, dialog") || (event.key === "Enter" && event.target.closest("button, a"))) return;
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  if (!isBusy) action(event);
});

byId("label-name").onkeydown = (event) => {
  if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
  const label = event.target.value.trim().normalize("NFC");
  event.target.value = "";
  if (event.key === "Escape" || !label) return byId("text").focus();
  showLabels([label]);
  applyLabel(label, event.shiftKey);
  onEdit();
};

let searchTimer;
byId("search").oninput = () => {
  clearTimeout(searchTimer);
  searchTimer = setTimeout(search, SEARCH_DELAY_MS);
};
byId("search").onkeydown = (event) => {
  if (event.key === "Escape") byId("text").focus();
  if (event.key !== "Enter" || event.isComposing) return;
  clearTimeout(searchTimer);
  search().then(() => byId("list").firstChild?.focus());
};
byId("list").onkeydown = (event) => {
  const sibling = { ArrowDown: "nextSibling", ArrowUp: "previousSibling" }[event.key];
  if (!sibling) return;
  event.preventDefault();
  event.stopPropagation();
  event.target[sibling]?.focus();
};

byId("accept").onclick = accept;
byId("skip").onclick = () => act(skip);
byId("undo").onclick = byId("undo-last").onclick = () => act(undo);
byId("forget").onclick = () => act(() => save(null));
byId("again").onclick = () => act(() => next(true));
byId("pages").hidden = byId("running-note").hidden = !isReview;
byId("held-out-note").hidden = isReview;
showCurve([]);
act(start);
