// All that the page asks of the database. No call names the organisation: the rules in board.io add that.

export const LANES = ["todo", "doing", "done"];

/** The cards in their order, now and after each change. A row's `@ref` is the stored card. */
export function watchCards(db) {
  return db.watchQuery("Card", { order: "position", select: ["title", "lane", "position", "author"] });
}

export function addCard(db, title, position) {
  return db.new("Card", { title, position });
}

export function moveCard(db, card, lane, position) {
  return db.transact(() => {
    card.lane = lane;
    card.position = position;
  });
}

/** Fails if somebody else has changed the title from `old`, so that no edit is lost unseen. */
export function renameCard(db, card, old, title) {
  return db.transact(async () => {
    const current = await card.title;
    if (current !== old) throw new Error(`Somebody has changed this card to “${current}”. Save again to replace that.`);
    card.title = title;
  });
}

export function deleteCard(card) {
  return card.delete();
}
