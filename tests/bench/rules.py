"""The part of the benchmark that measures row rules."""
import functools
import statistics

from ours import SlotDB
from report import against, figure, median_ratio, table
from session import Session, say
from systems import BUILD, ID_BINARY, KEY_BINARY, Work, messages_from, output_of, packed, require, spans

ROWS_PER_TENANT = 1000
PAGE_ROWS = 20
TENANT = "org-0"
CLAIM = 'System caller claims at("org")'

# Each rule, with the filter that an application would write in its place.
RULES: dict[str, tuple[str, list[object]]] = {
    "A slot equals a claim": (f"org == {CLAIM}", [["org", "==", TENANT]]),
    "A slot is among a claim's values": ('org in(System caller claims at("orgs"))', [["org", "in", [TENANT]]]),
    "Through a reference": (f"project org == {CLAIM}", [[["project", "org"], "==", TENANT]]),
}

DEFINITION = """
Class define("Project", slot("org"); index("org"))
Class define("Ticket", slot("org"); slot("project") references("Project"); slot("n"); slot("title")
    index("org", "n"); index("project", "n"); allow("read", %s))
nil"""

ADD_TICKETS = """
for(number, first, last,
    name := "org-" .. (number % tenants)
    project := Project where(org == name) first ifNilEval(Project make(org := name))
    place := 10000000 + ((number - 10000000) / tenants) floor
    Ticket make(org := name, project := project, n := place, title := "No. " .. number)
)
nil"""


class Tenants(SlotDB):
    """Its kinds of work are the names of RULES: with `token` a tenant's page, and without it the filtered one."""

    protocol = "slotdb-login"
    token = ""

    def page(self, kind: str, start: int) -> list[object]:
        where = [*([] if self.token else RULES[kind][1]), ["n", ">=", start]]
        return ["query", ["Ticket", {"where": where, "order": "n", "limit": PAGE_ROWS, "select": ["n", "title"]}]]

    def greeting(self, kind: str) -> bytes:
        return packed([0, 1, "login", [self.token]] if self.token else [0, 1, "ping", []])

    def template(self, kind: str) -> bytes:
        return packed([0, ID_BINARY, *self.page(kind, KEY_BINARY)])

    def titles(self, kind: str, token: str) -> list[str]:
        self.token = token
        with self.awake(), self.connect() as stream:
            stream.sendall(self.greeting(kind) + packed([0, 2, *self.page(kind, 0)]))
            replies = messages_from(stream)
            next(replies)
            _, _, error, page = next(replies)
        require(error is None, f"a page failed: {error}")
        return [row["title"] for row in page["rows"]]

    def pages_per_second(self, kind: str, token: str, seconds: float) -> float:
        self.token = token
        return self.measure(Work(kind, 50, 16, keys=ROWS_PER_TENANT - PAGE_ROWS), seconds).per_second


def rules(session: Session) -> str:
    """a tenant's indexed page under a rule, beside the same page by an explicit filter"""
    secret = session.directory / "token.key"
    secret.write_bytes(bytes(range(32)))
    token = output_of(BUILD / "clients/cli/slotdb", "token", "--secret", secret, "--sub", "ada", "--expires", 86400,
                      "--claim", f"org={TENANT}", "--claim", f'orgs:=["{TENANT}"]')
    ours = session.make(Tenants)
    ours.options = ["--token-secret", secret]
    ours.start()
    tenants = max(2, session.accounts // ROWS_PER_TENANT)
    say(f"  Making {ROWS_PER_TENANT:,} rows for each of {tenants:,} tenants")
    ours.call("exec", DEFINITION % "false")
    for first, last in spans(0, tenants * ROWS_PER_TENANT, 2000):
        ours.call("eval", ADD_TICKETS, {"first": first, "last": last, "tenants": tenants})
    ours.call("sweep")
    rows = []
    for kind, (rule, _) in RULES.items():
        say(f"  {kind}")
        with ours.awake():
            ours.call("exec", DEFINITION % rule)
        titles = ours.titles(kind, token)
        require(len(titles) == PAGE_ROWS and titles == ours.titles(kind, ""), f"the pages differ under {rule}")
        ruled, filtered = session.interleave([functools.partial(ours.pages_per_second, kind, given, session.seconds)
                                              for given in (token, "")])
        rows.append([kind, figure(statistics.median(ruled)), figure(statistics.median(filtered)),
                     against(median_ratio(ruled, filtered), least=0.9)])
    return table([f"Pages of {PAGE_ROWS} rows, 50 × 16", "Under the rule, a second", "An admin's, with the filter",
                  "Ratio (goal)"], rows)
