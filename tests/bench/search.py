"""The part `search`: the best ten rows for two words beside SQLite's FTS5, and inserts beside PostgreSQL."""
import functools
import itertools
import random
import signal
import sqlite3
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

from ours import SlotDB
from peers import PostgreSQL
from report import against, figure, median_ratio, table
from session import Session, say
from systems import FIRST_NUMBER, ID_BINARY, KEY, KEY_BINARY, OTHER, VALUE, Work, messages_from, packed, require

BATCH = 1000
CUSTOMERS = 10_000
VOCABULARY = 20_000
PAIRS = 20

# The ranks of the two words, by how common they are.
QUESTIONS = {"Two of the 20 commonest words": (range(20), range(20)),
             "One of those, and one of ranks 100 to 1,000": (range(20), range(100, 1000)),
             "Two of ranks 20 to 200": (range(20, 200), range(20, 200)),
             "Two of ranks 200 to 2,000": (range(200, 2000), range(200, 2000))}

CLASSES = f"""
Class define("Customer", slot("number"); uniqueIndex("number"))
Class define("Invoice", slot("customer") references("Customer"); slot("title"); textIndex("title"))
for(number, {FIRST_NUMBER}, {FIRST_NUMBER + CUSTOMERS - 1}, Customer make(number := number))
bill := method(number, title, Invoice make(customer := Customer find(number := number), title := title); nil)
nil"""
ADD_INVOICES = "titles foreach(i, title, bill(customers at(i), title))"

TABLES = f"""
create table customers (number int primary key);
insert into customers select generate_series({FIRST_NUMBER}, {FIRST_NUMBER + CUSTOMERS - 1});
create table invoices (id bigint generated always as identity primary key, customer int references customers,
                       title text)"""
INDEXES = "create index on invoices (customer); create index on invoices using gin (to_tsvector('english', title))"
NEW_TITLE = f"Refund requested after damaged parcel {OTHER} order {VALUE}"


class OurInvoices(SlotDB):
    def template(self, kind: str) -> bytes:
        return packed([0, ID_BINARY, "send", [None, "bill", [KEY_BINARY, NEW_TITLE]]])


class TheirInvoices(PostgreSQL):
    STATEMENTS = {"insert": ("insert into invoices (customer, title) values ($1, $2)", [KEY, NEW_TITLE])}


def vocabulary() -> list[str]:
    """Made-up words, in which every stemmer finds no ending but the plural's."""
    syllables = [consonant + vowel for consonant in "bdfgkmprtvz" for vowel in "aou"]
    words = ["".join(parts) for parts in itertools.product(syllables, syllables, syllables, "kp")]
    return random.Random(1).sample(words, VOCABULARY)


def titles(words: list[str], count: int) -> Iterator[list[str]]:
    """Batches of titles of 4 to 12 words. The nth word is n times rarer than the first, and one in five is a plural."""
    chance = random.Random(2)
    forms = [word + ending for word in words for ending in ("", "s")]
    weights = list(itertools.accumulate(share / rank for rank in range(1, len(words) + 1) for share in (4, 1)))
    for first in range(0, count, BATCH):
        yield [" ".join(chance.choices(forms, cum_weights=weights, k=chance.randint(4, 12))).capitalize()
               for _ in range(min(BATCH, count - first))]


def mean_seconds(ask: Callable[[str], Any], searches: list[str]) -> float:
    started = time.perf_counter()
    for text in searches:
        ask(text)
    return (time.perf_counter() - started) / len(searches)


def compare_searches(session: Session, ours: SlotDB, sqlite: sqlite3.Connection, words: list[str]) -> str:
    stream = session.cleanup.enter_context(ours.connect())
    replies = messages_from(stream)

    @functools.cache  # as SQLite's statement is, so that Python's packing is not timed
    def request_for(text: str) -> bytes:
        return packed([0, 1, "query", ["Invoice", {"search": text, "limit": 10, "select": ["title"]}]])

    def ask_ours(text: str) -> Any:
        stream.sendall(request_for(text))
        _, _, error, page = next(replies)
        require(error is None, f"the search failed: {error}")
        return page["rows"]

    def ask_sqlite(text: str) -> Any:
        return sqlite.execute("SELECT title FROM invoices(?) ORDER BY rank LIMIT 10", (text,)).fetchall()

    rows = []
    chance = random.Random(3)
    for name, ranks in QUESTIONS.items():
        say(f"  {name}")
        pairs = ((chance.choice(ranks[0]), chance.choice(ranks[1])) for _ in itertools.count())
        texts = (f"{words[one]} {words[other]}" for one, other in pairs if one != other)
        searches = list(itertools.islice(texts, PAIRS))
        counts = [sqlite.execute("SELECT count(*) FROM invoices(?)", (text,)).fetchone()[0] for text in searches]
        for text, count in zip(searches, counts):
            found = ours.call("eval", "Invoice search(text) count", {"text": text}), len(ask_ours(text))
            require(found == (count, min(count, 10)), f"'{text}' finds {found} rows, and {count} in SQLite")
        times = session.interleave([functools.partial(mean_seconds, ask, searches) for ask in (ask_ours, ask_sqlite)])
        rows.append([name, figure(statistics.mean(counts)), *(figure(1000 * statistics.median(own)) for own in times),
                     against(median_ratio(*times), most=1.5)])
    return table([f"Top 10 of {session.rows:,} titles", "Matches", "SlotDB, ms", "FTS5, ms", "Ratio (goal)"], rows)


def compare_inserts(session: Session, ours: SlotDB, theirs: PostgreSQL) -> str:
    rows = []
    for clients, depth in (1, 1), (50, 1), (50, 16):
        work = Work("insert", clients, depth, CUSTOMERS)
        results = session.compare([ours, theirs], work)
        rates = [[figures.per_second for figures in rounds] for rounds in results]
        cpu = [statistics.median(figures.cpu_us for figures in rounds) for rounds in results]
        rows.append([work.shape, *(figure(statistics.median(own)) for own in rates),
                     against(median_ratio(*rates), least=2), *map(figure, cpu)])
    with ours.awake():
        count = ours.call("eval", 'Invoice search("damaged parcels") count')
    require(count == ours.requests, f"{count} of the {ours.requests} new invoices can be found")
    return table(["Inserts a second, clients × depth", "SlotDB", "PostgreSQL", "Ratio (goal)", "SlotDB's CPU, µs",
                  "PostgreSQL's"], rows)


def search(session: Session) -> str:
    """top 10 for two words of a million titles, beside FTS5; inserts into a text index, beside PostgreSQL"""
    ours, theirs = session.make(OurInvoices), session.make(TheirInvoices)
    sqlite = sqlite3.connect(session.directory / "invoices.sqlite")
    session.cleanup.callback(sqlite.close)
    session.versions.append(f"SQLite {sqlite3.sqlite_version}")
    sqlite.execute("CREATE VIRTUAL TABLE invoices USING fts5(title, tokenize = 'porter unicode61')")
    ours.start()
    ours.call("exec", CLASSES)

    say(f"  making {session.rows:,} invoices")
    words, chance = vocabulary(), random.Random(4)
    listing = session.directory / "invoices.tsv"
    with sqlite, listing.open("w") as lines:
        for batch in titles(words, session.rows):
            customers = [FIRST_NUMBER + chance.randrange(CUSTOMERS) for _ in batch]
            ours.call("eval", ADD_INVOICES, {"customers": customers, "titles": batch})
            sqlite.executemany("INSERT INTO invoices VALUES (?)", zip(batch))
            lines.writelines(f"{customer}\t{title}\n" for customer, title in zip(customers, batch))
        sqlite.execute("INSERT INTO invoices(invoices) VALUES ('optimize')")
    ours.call("sweep")
    searches = compare_searches(session, ours, sqlite, words)

    ours.send_signal(signal.SIGSTOP)
    theirs.start()
    with theirs.awake():
        theirs.call(TABLES, f"\\copy invoices (customer, title) from '{listing}'", INDEXES,
                    "vacuum analyze", "checkpoint")
    return "\n".join([searches, compare_inserts(session, ours, theirs)])
