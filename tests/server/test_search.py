"""Caseless, item and text indexes in a server. tests/lang/cases has their rules for single values."""
import base64
import json
import math
import random

import pytest
from harness import slotdb, wait_until
from past import assert_sound, collect, commit_of
from watched_world import settle

SLOTS = 'slot("n"); slot("org"); slot("email"); slot("tags") initValue(list); slot("title"); '
INDEXES = 'uniqueIndex(caseless("email")); indexEach("tags"); textIndex("title"); index("org")'
ADD = ('titles foreach(i, title, n := first + i; Doc make(n := n, org := n % 50, email := "User" .. n, '
       'tags := list(n % 7), title := title)); nil')

# Each stem with its forms.
FORMS = {"refund": ["refund", "Refunds", "refunded"], "request": ["request", "requesting"], "late": ["late"],
         "reply": ["reply", "replies"], "cafe": ["café", "CAFE"], "parcel": ["parcel"], "zebra": ["zebra"]}
STEMS = {form: stem for stem, forms in FORMS.items() for form in forms}


def define(indexes=INDEXES):
    return f'Class define("Doc", {SLOTS}{indexes}); nil'


def random_titles(chance, count):
    def title():
        stems = chance.choices(list(FORMS), [30, 20, 10, 5, 5, 3, 1], k=chance.choice([0, 1, 2, 3, 5, 8, 13, 200]))
        return " ".join(chance.choice(FORMS[stem]) for stem in stems)
    return [title() for _ in range(count)]


def bm25(titles, clauses):
    """The score of each title that has all the clauses. A clause has a set of stems for each of its words."""
    documents = {n: [STEMS[word] for word in title.split()] for n, title in titles.items() if title}
    average = sum(map(len, documents.values())) / len(documents)
    scores = dict.fromkeys(documents, 0.0)
    for clause in clauses:
        counts = {n: sum(all(word in wanted for word, wanted in zip(words[at:at + len(clause)], clause))
                         for at in range(len(words) - len(clause) + 1)) for n, words in documents.items()}
        holders = sum(map(bool, counts.values()))
        weight = math.log(1 + (len(documents) - holders + 0.5) / (holders + 0.5))
        scores = {n: score + weight * counts[n] * 2.2 / (counts[n] + 1.2 * (0.25 + 0.75 * len(documents[n]) / average))
                  for n, score in scores.items() if counts[n]}
    return scores


def ranking(titles, clauses):
    scores = bm25(titles, clauses)
    return sorted(scores, key=lambda n: (-round(scores[n], 9), n))


SEARCHES = {
    "refunds": [[{"refund"}]],
    "cafe replied": [[{"cafe"}], [{"reply"}]],
    "zebra late requests": [[{"zebra"}], [{"late"}], [{"request"}]],
    '"refund refund" parcel': [[{"refund"}, {"refund"}], [{"parcel"}]],
    'late "cafe re*"': [[{"late"}], [{"cafe"}, {"refund", "request", "reply"}]],
    "re* late": [[{"refund", "request", "reply"}], [{"late"}]],
}
ALL_SEARCHES = f"list({', '.join(map(json.dumps, SEARCHES))}) map(text, Doc search(text) map(n))"


def expected(titles):
    return [ranking(titles, clauses) for clauses in SEARCHES.values()]


def filled(db, count, indexes=INDEXES):
    titles = random_titles(random.Random(count), count)
    db.exec(define(indexes))
    db.eval(ADD, titles=titles, first=0)
    return dict(enumerate(titles))


def is_built(db):
    return db.eval('Doc classInfo at("indexes") map(at("ready")) unique') == [True]


def test_the_ranking_is_bm25_through_writes_and_a_crash(server, db):
    titles, chance = filled(db, 600), random.Random(1)
    assert db.eval(ALL_SEARCHES) == expected(titles)
    for n, title in zip(chance.sample(sorted(titles), 300), random_titles(chance, 300)):
        titles[n] = title
        db.eval('Doc where(email isEqualAnyCase("USER" .. wanted)) first title = text; nil', wanted=n, text=title)
    db.eval("Doc where(n % 3 == 0 or n between(100, 200)) foreach(delete); nil")
    titles = {n: title for n, title in titles.items() if n % 3 and not 100 <= n <= 200}
    db = server.restart(kill=True)
    assert db.eval(ALL_SEARCHES) == expected(titles)
    best = ranking(titles, SEARCHES["re* late"])
    assert db.eval('Doc search("re* late") offset(5) limit(7) map(n)') == best[5:12]
    assert_sound(server)
    db.eval("Doc instances foreach(delete); nil")
    assert db.eval(ALL_SEARCHES) == [[]] * len(SEARCHES)
    assert_sound(server)


def test_answers_are_the_same_while_the_indexes_are_built(server, db):
    titles = filled(db, 1300, "nil")
    during = f"""
        Doc find(n := 5) title = "late zebra refund"; Doc find(n := 6) tags append(0); Doc find(n := 7) delete
        list(Doc search("late") explain at("index"), {ALL_SEARCHES}, Doc where(tags contains(0)) count,
             try(Doc make(email := "USER1299")) type)"""
    titles[5] = "late zebra refund"
    del titles[7]
    assert db.exec(define() + during) == [None, expected(titles), 186, "Constraint"]
    db = server.restart(kill=True)
    wait_until(lambda: is_built(db))
    assert db.eval(ALL_SEARCHES) == expected(titles)
    assert db.eval('list(Doc search("late") explain at("index"), Doc where(tags contains(0)) count)') == [
        "text(title)", 186]
    assert_sound(server)


def test_another_index_spares_a_search_its_tests(db):
    titles = filled(db, 1000)
    best = [n for n in ranking(titles, SEARCHES["refunds"]) if n % 50 == 3]
    assert db.eval('Doc search("refunds") where(org == 3) map(n)') == best
    assert db.eval('Doc search("refunds") where(org == 3) limit(9) map(n)') == best[:9]
    plan = db.eval('Doc search("refunds") where(org == 3) explain')
    assert (plan["index"], plan["examined"]) == ("text(title) and org", len(best))


@pytest.mark.parametrize("where", [[], [["n", ">=", 0]]])
def test_pages_by_relevance_hold_while_other_rows_change(db, where):
    titles = filled(db, 200)
    options, seen = {"search": "re* late", "where": where, "limit": 17, "select": ["n"], "total": True}, []
    best = ranking(titles, SEARCHES["re* late"])
    page = db.call("query", "Doc", options)
    first_cursor = page["next"]
    while seen.extend(row["n"] for row in page["rows"]) or page["next"]:
        assert page["total"] == len(best)
        db.eval('100 repeat(Doc make(title := "late")); nil')
        page = db.call("query", "Doc", {**options, "after": page["next"]})
    assert seen == best
    assert "same search" in db.fails("query", "Doc", {"search": "late re*", "after": first_cursor}).message
    ordered = {"search": "re* late", "order": "n", "limit": 3, "select": ["n"]}
    page = db.call("query", "Doc", {**ordered, "after": db.call("query", "Doc", ordered)["next"]})
    assert [row["n"] for row in page["rows"]] == sorted(best)[3:6]


def test_any_text_is_a_search(db):
    filled(db, 20)
    chance = random.Random(2)
    pieces = ['"', "*", " ", "late", "re", "-", "'", "\0", "\u0301", "東", "“", "\ufdfa", "\u200b", "’s", "(", "\\", "ß"]
    texts = ["".join(chance.choices(pieces, k=chance.randint(0, 12))) for _ in range(300)]
    texts += ["late " * 5000, " ".join(map(str, range(5000))), "\ufdfa" * 3000, '"' + "refund " * 500 + '"']
    db.eval(ADD, titles=texts, first=100)
    assert len(db.eval("texts map(text, Doc search(text) limit(1) count)", texts=texts)) == len(texts)
    assert db.eval("texts map(text, Doc search(text) count > 0)", texts=texts[-4:]) == [True] * 4


def test_watches_and_past_reads_see_words_and_items(db):
    db.exec(define())
    before = commit_of(db, 'ada := Doc make(n := 1, title := "late refund", tags := list("a")); shared := ada tags')
    ops = [["query", "Doc", {"search": "refund", "select": ["n"]}],
           ["query", "Doc", {"where": [["tags", "contains", "b"]], "select": ["n"]}]]
    watches = [db.call("watch", op)[0] for op in ops]

    def after(source):
        db.notifications.clear()
        db.exec(source + "; nil")
        settle(db)
        return {watches.index(params[0]): [row["n"] for row in params[-1]["rows"]] for _, params in db.notifications}

    assert after('Doc make(n := 2, title := "Refunds")') == {0: [2, 1]}
    assert after('shared append("b")') == {1: [1]}
    assert after('ada title = "paid"; shared empty') == {0: [2], 1: []}
    pages = db.call("txn", ops, {"asOf": before})
    assert [[row["n"] for row in page["rows"]] for page in pages] == [[1], []]


def test_a_list_is_followed_while_its_rows_are_not_in_memory(server, db):
    db.exec(define() + "; shared := list; for(i, 1, 3000, shared append(i)); "
            "3 repeat(n, Doc make(n := n, tags := shared))")
    db.call("sweep")
    db = server.restart()
    assert db.eval('shared atPut(1500, "x"); list(1501, 1502, "x") map(tag, Doc where(tags contains(tag)) count)') == [
        0, 3, 3]
    assert_sound(server)


@pytest.mark.parametrize("change", [
    "ada tags empty", 'ada tags append("c")', 'ada tags mapInPlace(x, "c")', "ada tags = spare", "ada delete",
    'ada title = "paid"; ada email = "other"', define("nil"), "Doc make(n := 2, title := ada title, tags := spare)"])
def test_a_revert_restores_the_entries(server, db, change):
    db.exec(define() + '; spare := list("c"); '
            'ada := Doc make(n := 1, email := "Ada", title := "late", tags := list("a"))')
    db.call("revert", commit_of(db, change))
    assert db.eval('ada tags append("b"); spare append("d"); list(Doc search("late"), Doc search("paid"), '
                   'Doc where(email isEqualAnyCase("ADA")), Doc where(tags contains("a")), '
                   'Doc where(tags contains("b")), '
                   'Doc where(tags contains("c")), Doc where(tags contains("d"))) map(count)') == [1, 0, 1, 1, 1, 0, 0]
    collect(db)
    assert_sound(server)


def test_a_deploy_is_tried_in_any_case(db):
    filled(db, 1100, "nil")
    db.exec('Doc make(email := "USER1099"); nil')
    error = db.fails("exec", define())
    assert error.code == "constraint" and "in any case" in error.message
    assert error.error["report"]["classes"][0]["indexesAdded"] == [
        "unique caseless(email)", "each(tags)", "text(title)", "org"]


def edited_copy(server, tmp_path, edit):
    """Loads a dump in which `edit` has changed the entries of each Map or the slots of each instance."""
    lines = [json.loads(line) for line in server.slotdb("dump").stdout.splitlines()]
    for line in lines:
        edit(line)
    slotdb("--data", tmp_path / "copy", "load", "-", input="".join(json.dumps(line) + "\n" for line in lines))
    return tmp_path / "copy"


def first_byte(key):
    return base64.b64decode(key["@key"])[0] if isinstance(key, dict) and "@key" in key else None


@pytest.mark.parametrize("first_use", [ALL_SEARCHES, 'Doc find(n := 1) tags append(9); Doc make(email := "new")'])
def test_an_index_made_by_other_rules_is_not_read_and_is_built_again(server, db, make_server, tmp_path, first_use):
    titles, aged = filled(db, 60), []

    def age(line):
        if line.get("entries") and first_byte(line["entries"][0][0]) == 0:
            aged.append(line["entries"][0][1])
            line["entries"] = [[line["entries"][0][0], "earlier rules"]]

    copy = make_server(data=edited_copy(server, tmp_path, age))
    assert len(aged) == 3 and any(rules.startswith("words 1, Unicode") for rules in aged)
    db = copy.connect()
    answers = f'list({ALL_SEARCHES}, Doc where(tags contains(2)) count, try(Doc make(email := "USER59")) type)'
    assert db.eval(f"{first_use}; {answers}") == [expected(titles), 9, "Constraint"]
    wait_until(lambda: is_built(db))
    assert db.eval(answers) == [expected(titles), 9, "Constraint"]
    assert_sound(copy)


def set_slot(name, value):
    return lambda line: line.get("kind") == "instance" and line["slots"].update({name: value})


def drop_stems(line):
    if "entries" in line:
        line["entries"] = [entry for entry in line["entries"] if first_byte(entry[0]) != 4]


@pytest.mark.parametrize("edit, problem", [
    (lambda line: None, None),
    (set_slot("email", "ADA"), None),
    (set_slot("email", "Bob"), "on caseless(email) lacks it"),
    (set_slot("title", "refunds late"), "on text(title) lacks it"),
    (set_slot("title", None), "on text(title) has entries that no instance calls for"),
    (drop_stems, "on text(title) has entries that no instance calls for"),
    (lambda line: line.get("items") == ["a", "b", "a"] and line["items"].pop(1), "on each(tags) has entries that"),
    (lambda line: line.get("items") == ["a", "b", "a"] and line["items"].append("b"), "on each(tags) lacks it"),
    (lambda line: line.get("items") == ["a", "b", "a"] and line.pop("flags"), "on each(tags) lacks it")])
def test_check_compares_a_loaded_dump_with_its_indexes(shared_server, shared_db, tmp_path, edit, problem):
    shared_db.exec(define() + '; once("ada", Doc make(email := "Ada", title := "late refunds", '
                   'tags := list("a", "b", "a")))')
    report = slotdb("--json", "--data", edited_copy(shared_server, tmp_path, edit), "check", check=False)
    found = [row["problem"] for row in json.loads(report.stdout)["problems"]]
    assert len(found) == (problem is not None) and all(problem in text for text in found), found


@pytest.mark.parametrize("titles", [["late refund", "late"], ["late refund"] * 2])
def test_pages_of_one_row_come_to_an_end(db, titles):
    db.exec(define())
    db.eval(ADD, titles=titles, first=0)
    options = {"search": "late refund", "limit": 1, "select": ["n"]}
    pages = [db.call("query", "Doc", options)]
    while pages[-1]["next"]:
        pages.append(db.call("query", "Doc", {**options, "after": pages[-1]["next"]}))
    assert [row["n"] for page in pages for row in page["rows"]] == list(range(titles.count("late refund")))
