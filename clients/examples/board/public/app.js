// Signs in, connects to the gateway that served this page, and keeps the board current.
import { Denied, connect } from "/slotdb.js";
import { Board } from "./board.js";
import { watchCards } from "./cards.js";
import { askForToken, currentToken, forgetToken } from "./sign-in.js";

const RETRY_MS = 3000;
const [main, problem, viewer, signOut] =
  ["main", "#problem", "#viewer", "#sign-out"].map((selector) => document.querySelector(selector));

async function attempt(write) {
  problem.textContent = "";
  try {
    await write;
    return true;
  } catch (error) {
    problem.textContent = error.message;
    return false;
  }
}

/** The client reconnects by itself, so this ends only at signing out, or when the token is refused. */
async function showBoard() {
  const db = await connect(undefined, { token: currentToken });
  try {
    const { name, org } = await db.send("Card", "viewer", [], { readonly: true });
    if (typeof org !== "string") throw new Denied("The token names no organisation in its claim org.");
    viewer.textContent = `${name} at ${org}`;
    problem.textContent = "";
    signOut.onclick = () => db.close();
    const board = new Board(db, attempt);
    for await (const rows of watchCards(db)) {
      board.show(rows);
      main.hidden = signOut.hidden = false;
    }
  } finally {
    main.hidden = signOut.hidden = true;
    viewer.textContent = "";
    await db.close();
  }
}

for (;;) {
  if (await currentToken() === null) await askForToken();
  try {
    await showBoard();
    forgetToken();
  } catch (error) {
    problem.textContent = error.message;
    if (error instanceof Denied) forgetToken();
    else await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}
