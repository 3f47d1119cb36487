// One record's text, its spans, and a selection of tokens, under the mouse, a finger or the keyboard.

import { element } from "./dom.js";
import { contains, sameTokens, withSpan } from "./spans.js";

const DOUBTFUL_BELOW = 0.6;
const TAG_LENGTH = 26;

export class Editor {
  tokens = [];
  tail = "";
  spans = [];
  #earlier = []; // The spans before each edit.
  #anchor = null; // Where the selection began, and where it ends: token numbers, or null.
  #focus = null;
  #chosen = null; // The span that the selection stands for, since several can share their tokens.
  #isDragging = false;
  #tokenNodes = [];
  #gapNodes = [];

  constructor(root, { hueOf, onChange }) {
    Object.assign(this, { root, hueOf, onChange });
    root.addEventListener("mousedown", (event) => this.#press(event));
    root.addEventListener("mouseover", (event) => this.#drag(event));
    root.addEventListener("pointerdown", (event) => (this.isTouch = event.pointerType === "touch"));
    addEventListener("mouseup", () => (this.#isDragging = false));
  }

  show({ tokens, tail }, spans) {
    Object.assign(this, { tokens, tail, spans });
    this.#earlier = [];
    this.#draw();
    this.select(null);
  }

  get selection() {
    if (this.#anchor === null) return null;
    return { first: Math.min(this.#anchor, this.#focus), last: Math.max(this.#anchor, this.#focus) };
  }

  get selectedText() {
    const { first, last } = this.selection;
    return this.tokens.slice(first, last + 1).map((token, at) => (at ? token.gap : "") + token.text).join("");
  }

  // The span that Delete would remove: the chosen one, or else the innermost around the selection.
  get currentSpan() {
    const selection = this.selection;
    return this.#chosen ?? (selection && this.spans.findLast((span) => contains(span, selection)));
  }

  get canUndo() {
    return this.#earlier.length > 0;
  }

  select(anchor, focus = anchor, chosen = null) {
    [this.#anchor, this.#focus, this.#chosen] = [anchor, focus, chosen];
    const { first, last } = this.selection ?? {};
    this.#tokenNodes.forEach((node, at) => node.classList.toggle("selected", first <= at && at <= last));
    this.#gapNodes.forEach((node, at) => node.classList.toggle("selected", first < at && at <= last));
    this.onChange();
  }

  // `steps` are to the right, which is backwards in a right-to-left text.
  moveRight(steps, extend) {
    const forwards = getComputedStyle(this.root).direction === "rtl" ? -steps : steps;
    if (!this.selection) return this.moveTo(forwards > 0 ? 0 : Infinity);
    const edge = forwards > 0 ? this.selection.last : this.selection.first;
    this.moveTo((extend ? this.#focus : edge) + forwards, extend);
  }

  moveTo(token, extend) {
    if (!this.tokens.length) return;
    const focus = Math.max(0, Math.min(token, this.tokens.length - 1));
    this.select(extend ? (this.#anchor ?? focus) : focus, focus);
    this.#tokenNodes[focus].scrollIntoView({ block: "nearest" });
  }

  moveToSpan(step) {
    const { spans, selection } = this;
    let at = spans.indexOf(this.#chosen) + step;
    if (!this.#chosen) {
      at = step > 0
        ? spans.findIndex((span) => !selection || span.last >= selection.first)
        : spans.findLastIndex((span) => !selection || span.first <= selection.last);
    }
    if (!spans[at]) return;
    this.select(spans[at].first, spans[at].last, spans[at]);
    this.#tokenNodes[spans[at].last].scrollIntoView({ block: "nearest" });
  }

  label(label, nest) {
    if (!this.selection) return;
    const added = { ...this.selection, label };
    const isRelabeling = this.#chosen && !nest && sameTokens(this.#chosen, added);
    const others = isRelabeling ? this.spans.filter((span) => span !== this.#chosen) : this.spans;
    this.#edit(withSpan(others, added, nest || isRelabeling));
    // A finger has no other way to begin a new selection, and the keyboard goes on from here.
    if (this.isTouch) this.select(null);
    else this.select(added.first, added.last, added);
  }

  // With no span around the selection, those inside it go.
  remove(span = this.currentSpan) {
    const selection = this.selection;
    const kept = this.spans.filter((each) => (span ? each !== span : !(selection && contains(selection, each))));
    if (kept.length < this.spans.length) this.#edit(kept);
    this.select(this.#anchor, this.#focus);
  }

  undo() {
    this.spans = this.#earlier.pop();
    this.#draw();
    this.select(this.#anchor, this.#focus);
  }

  #edit(spans) {
    this.#earlier.push(this.spans);
    this.spans = spans;
    this.#draw();
  }

  #press(event) {
    if (event.button !== 0 || event.target.closest(".tag")) return;
    const at = this.#tokenNodes.indexOf(event.target);
    const isSecondTap = this.isTouch && this.selection && this.#anchor === this.#focus;
    if (at < 0 || (isSecondTap && at === this.#anchor)) return this.select(null);
    this.select(event.shiftKey || isSecondTap ? (this.#anchor ?? at) : at, at);
    this.#isDragging = true;
  }

  #drag(event) {
    const at = this.#isDragging ? this.#tokenNodes.indexOf(event.target) : -1;
    if (at >= 0) this.select(this.#anchor, at);
  }

  #draw() {
    const fragment = new DocumentFragment();
    const open = [{ node: fragment, span: { last: Infinity } }];
    const waiting = this.spans.toReversed();
    this.#tokenNodes = this.tokens.map((token) => element("span", { className: "token" }, token.text));
    this.#gapNodes = this.tokens.map((token) => element("span", { className: "gap" }, token.gap));
    this.#tokenNodes.forEach((node, at) => {
      open.at(-1).node.append(this.#gapNodes[at]);
      while (waiting.at(-1)?.first === at) {
        const span = waiting.pop();
        const mark = element("mark", { className: span.confidence < DOUBTFUL_BELOW ? "doubtful" : "" });
        mark.style.setProperty("--hue", this.hueOf(span.label));
        open.at(-1).node.append(mark);
        open.push({ node: mark, span });
      }
      open.at(-1).node.append(node);
      while (open.at(-1).span.last <= at) {
        const { node: mark, span } = open.pop();
        mark.append(this.#tag(span));
      }
    });
    this.root.replaceChildren(fragment, element("span", { className: "gap" }, this.tail));
  }

  #tag(span) {
    const remove = element("button", { tabIndex: -1, ariaLabel: `Remove this ${span.label}` }, "×");
    const title = span.confidence === undefined ? "" : `The model is ${Math.round(100 * span.confidence)}% sure`;
    const name = [...span.label].length > TAG_LENGTH ? `${[...span.label].slice(0, TAG_LENGTH).join("")}…` : span.label;
    // With its own `dir`, a label's name does not decide the direction of the text.
    const tag = element("span", { className: "tag", dir: "ltr", title }, name, remove);
    tag.onclick = (event) => {
      if (event.target === remove) this.remove(span);
      else this.select(span.first, span.last, span);
      this.root.focus({ preventScroll: true });
    };
    return tag;
  }
}
