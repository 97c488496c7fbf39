// Requests to the server. The token is kept for this tab alone, and is only ever sent as a header.

import { find } from "./dom.js";
import { askOperator } from "./question.js";

export class Refusal extends Error {
  constructor(status, detail) {
    super(typeof detail === "string" ? detail : `The server answered ${status}.`);
    this.status = status;
  }
}

/** Takes a token from the address, and removes it from there. */
export function takeTokenFromAddress() {
  const token = location.hash.match(/^#token=(.+)/)?.[1];
  if (!token) return;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname);
}

/** Resolves to whether the operator has entered a token. */
export async function askForToken(text) {
  const isEntered = await askOperator(text, "Go on", true);
  if (isEntered) sessionStorage.setItem("token", find("#token").value.trim());
  return isEntered;
}

export async function request(method, path, signal) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(`operator/${path}`, { method, headers, signal, cache: "no-store" });
  if (response.ok) return response.json();
  const body = await response.json().catch(() => ({}));
  throw new Refusal(response.status, body.detail);
}

/** Sends a step that the operator has taken. It asks for the token if need be, and says why a step has failed. */
export async function act(method, path, tokenText = "This needs the token. The server printed it at its start.") {
  try {
    await request(method, path);
    return true;
  } catch (error) {
    if (error.status === 401) {
      return (await askForToken(tokenText)) && act(method, path, "That is not the token. Try again.");
    }
    await askOperator(error instanceof Refusal ? error.message : "The server did not answer.");
    return false;
  }
}
