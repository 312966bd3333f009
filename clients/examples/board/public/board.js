// Shows the cards, and turns what the user does into calls of cards.js. Stored text is only ever set as `textContent`.
import { LANES, addCard, deleteCard, moveCard, renameCard } from "./cards.js";

export class Board {
  #rows = [];
  #items = new Map(); // each stored card's element, which is kept so that an update does not disturb an edit
  #dragged;

  /** `attempt` takes the promise of a write, and gives whether it succeeded. */
  constructor(db, attempt) {
    this.db = db;
    this.attempt = attempt;
    document.querySelector("#add").onsubmit = (event) => this.#add(event);
    for (const section of document.querySelectorAll("[data-lane]")) {
      section.querySelector("ul").replaceChildren();
      section.ondragover = (event) => event.preventDefault();
      section.ondrop = (event) => this.#drop(event, section.dataset.lane);
    }
  }

  show(rows) {
    this.#rows = rows;
    const cards = new Set(rows.map((row) => row["@ref"]));
    for (const [card, item] of this.#items) {
      if (cards.has(card)) continue;
      item.remove();
      this.#items.delete(card);
    }
    for (const lane of LANES) {
      const list = document.querySelector(`[data-lane=${lane}] ul`);
      this.#rowsIn(lane).forEach((row, index) => {
        const item = this.#itemFor(row);
        if (list.children[index] !== item) list.insertBefore(item, list.children[index] ?? null);
      });
    }
  }

  #rowsIn(lane) {
    return this.#rows.filter((row) => row.lane === lane);
  }

  /** A position before the row `next`, or with none at the lane's end. */
  #positionIn(lane, next) {
    const rows = this.#rowsIn(lane);
    if (next === undefined) return (rows.at(-1)?.position ?? 0) + 1;
    return ((rows[rows.indexOf(next) - 1]?.position ?? next.position - 2) + next.position) / 2;
  }

  #itemFor(row) {
    const card = row["@ref"];
    if (!this.#items.has(card)) this.#items.set(card, this.#newItem(card));
    const item = this.#items.get(card);
    item.querySelector(".title").textContent = row.title;
    item.querySelector(".author").textContent = row.author;
    for (const [name, step] of [["back", -1], ["on", 1]]) {
      const button = item.querySelector(`[name=${name}]`);
      const lane = LANES[LANES.indexOf(row.lane) + step];
      button.disabled = lane === undefined;
      button.onclick = () => this.attempt(moveCard(this.db, card, lane, this.#positionIn(lane)));
    }
    return item;
  }

  #newItem(card) {
    const item = document.querySelector("#card").content.firstElementChild.cloneNode(true);
    item.querySelector("[name=edit]").onclick = () => this.#edit(card, item);
    item.querySelector("[name=delete]").onclick = () => this.attempt(deleteCard(card));
    item.ondragstart = () => { this.#dragged = card; };
    item.ondragend = () => { this.#dragged = undefined; };
    return item;
  }

  #edit(card, item) {
    const [title, form, input] = [".title", "form", "input"].map((selector) => item.querySelector(selector));
    const setEditing = (isEditing) => {
      title.hidden = isEditing;
      form.hidden = item.draggable = !isEditing;
      (isEditing ? input : item.querySelector("[name=edit]")).focus();
    };
    let old = input.value = title.textContent;
    input.onkeydown = ({ key }) => {
      if (key === "Escape") setEditing(false);
    };
    form.onsubmit = async (event) => {
      event.preventDefault();
      if (await this.attempt(renameCard(this.db, card, old, input.value))) setEditing(false);
      else old = title.textContent;
    };
    setEditing(true);
  }

  async #add(event) {
    event.preventDefault();
    const input = event.target.querySelector("input");
    const title = input.value;
    input.value = "";
    if (!await this.attempt(addCard(this.db, title, this.#positionIn(LANES[0])))) input.value ||= title;
  }

  #drop(event, lane) {
    event.preventDefault();
    if (this.#dragged === undefined) return;
    const next = this.#rowsIn(lane).find((row) => {
      const { top, height } = this.#items.get(row["@ref"]).getBoundingClientRect();
      return event.clientY < top + height / 2;
    });
    this.attempt(moveCard(this.db, this.#dragged, lane, this.#positionIn(lane, next)));
  }
}
