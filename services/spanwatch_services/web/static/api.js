// Requests to the server. A token travels in a header, never in a cookie, so no other site can use it.

import { element } from "./dom.js";

export class Refusal extends Error {
  constructor(body) {
    super(body.error);
    this.body = body;
  }
}

export async function post(path, body) {
  for (;;) {
    const token = sessionStorage.getItem("token");
    const response = await fetch(`api/${path}`, {
      method: "POST",
      headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
      body: JSON.stringify(body),
    }).catch(() => {
      throw new Refusal({ error: "the server does not answer; start it again, and then try once more" });
    });
    if (response.ok) return response.json();
    if (response.status !== 401) {
      throw new Refusal(await response.json().catch(() => ({ error: `the server answered ${response.status}` })));
    }
    await askForToken(Boolean(token));
  }
}

let asking = null;

function askForToken(wasWrong) {
  asking ??= new Promise((resolve) => {
    const input = element("input", { type: "password", autocomplete: "one-time-code", required: true, pattern: " *[!-~]+ *" });
    const prompt = wasWrong ? "That token is wrong. Try again:" : "This server needs its token:";
    const form = element(
      "form",
      { method: "dialog" },
      element("label", {}, prompt, input),
      element("button", { className: "primary" }, "Continue"),
    );
    const dialog = element("dialog", {}, form);
    dialog.onclose = () => {
      sessionStorage.setItem("token", input.checkValidity() ? input.value.trim() : "");
      dialog.remove();
      asking = null;
      resolve();
    };
    document.body.append(dialog);
    dialog.showModal();
  });
  return asking;
}
