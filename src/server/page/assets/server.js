// This module signs the browser in, and sends requests to the server.

/**
 * The name of the sign-in key in local storage. The key is not kept in a cookie, because the
 * browser would send a cookie to every other server on this host too.
 */
const KEY = "nightsmith-key";
/** The name under which the view that was refused for lack of a key is kept. */
const WANTED = "nightsmith-wanted";
const SIGN_IN = "You are not signed in. Open the link that “nightsmith web” printed.";

/** A `Refusal` is an error that the server has answered with. */
export class Refusal extends Error {}

/**
 * Sends a request with the sign-in key, and throws the server's message if the request fails.
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function callServer(path, options, key = localStorage.getItem(KEY)) {
  const headers = { Authorization: `Bearer ${key}`, "Content-Type": "application/json" };
  const response = await fetch(path, { ...options, headers });
  if (response.ok) return response;
  /** @type {{ error: string, hint?: string }} */
  const { error, hint } = await response.json();
  if (response.status !== 401) throw new Refusal([error, hint].filter(Boolean).join("; "));
  if (location.hash.startsWith("#/")) localStorage.setItem(WANTED, location.hash);
  throw new Refusal(SIGN_IN);
}

/** @param {unknown} error */
export function errorMessage(error) {
  return error instanceof Refusal ? error.message : "The server does not answer.";
}

/**
 * Stores `key` unless the server refuses it. Returns the view to open, or `null` if it was refused.
 * @param {string} key
 */
export async function signIn(key) {
  try {
    await callServer("/page/graphs", {}, key);
  } catch (error) {
    if (errorMessage(error) === SIGN_IN) return null;
  }
  localStorage.setItem(KEY, key);
  const wanted = localStorage.getItem(WANTED);
  localStorage.removeItem(WANTED);
  return wanted ?? "#/morning";
}
