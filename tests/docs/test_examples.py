"""Runs the examples of the README and of docs/, each page in order on a new database.

```io            is sent by `exec`. A statement that ends in `// => VALUE` must give VALUE, as the shell or Io writes
                 it; one that ends in `// raises: TEXT` must fail with TEXT in its error.
```console       has commands after `$ `, which bash runs in the page's directory with SLOTDB_ADDRESS set. The lines
                 below each are what it prints, with `...` for anything. A command may fail only if it prints something.
```sh flags      is a `slotdb-server --data DIR FLAGS` line; the page's server is started again with those flags.
```LANG file=F   is written to the file F.
Any other block, and one marked `norun`, is left alone.
"""
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import PATIENCE_SECONDS, ROOT, SERVER, SLOTDB, RpcError, assert_no_sanitizer_report, environment

BLOCK = re.compile(r"^( *)```(\w+)([^\n]*)\n(.*?)^\1```$", re.M | re.S)
CHECK = re.compile(r"//\s*(=>|raises:)\s*(.*?)\s*$")
TEXT_OR_COMMENT = re.compile(r'""".*?"""|"(?:\\.|[^"\\])*"|//[^\n]*|#[^\n]*|/\*.*?\*/', re.S)
OPERATOR = r"(?:(?<![-+*/%<>=!&|^:])(?:\*\*|&&|\|\||[=!]=|(?:<<|>>|[-+*/%<>&|^])=?)|(?<![\w.])(?:and|or|\.\.)(?![\w.]))"
GOES_ON = re.compile(rf"(?:\\|{OPERATOR})\s*\Z")
GOES_ON_FROM_LAST = re.compile(rf"\s*(?!-\S){OPERATOR}(?!\s*:*=)")


def blocks_of(page):
    """(language, attributes, body) of the blocks that are run."""
    found = [
        (language, attributes.split(), re.sub(f"(?m)^{indent}", "", body))
        for indent, language, attributes, body in BLOCK.findall(page.read_text())
    ]
    return [
        (language, attributes, body)
        for language, attributes, body in found
        if "norun" not in attributes
        and (language in ("io", "console") or any("file=" in word or word == "flags" for word in attributes))
    ]


def without_comments(source):
    """Each text becomes a word, so that nothing in it is taken for code."""
    return TEXT_OR_COMMENT.sub(lambda found: " text " if found[0].startswith('"') else "", source)


def statements_of(source):
    statement = ""
    lines = source.splitlines(keepends=True)
    for number, line in enumerate(lines, 1):
        statement += line
        code = without_comments(statement)
        if (
            sum(map(code.count, "([{")) <= sum(map(code.count, ")]}"))
            and '"' not in code
            and not GOES_ON.search(code)
            and not GOES_ON_FROM_LAST.match(without_comments("".join(lines[number:])))
        ):
            yield statement
            statement = ""
    yield statement


def matches(expected, actual):
    def trimmed(text):
        return "\n".join(line.rstrip() for line in text.strip().splitlines())

    pattern = ".*".join(map(re.escape, re.split(r"\n?\.\.\.", trimmed(expected))))
    return re.fullmatch(pattern, trimmed(actual), re.S) is not None


def check_value(server, db, statement, expected):
    source = TEXT_OR_COMMENT.sub(lambda found: found[0] if found[0].startswith('"') else "", statement).strip()
    db.exec(f'exampleValue := nil; setSlot("exampleValue", ({source}\n)); nil')
    shown = server.slotdb(input='getSlot("exampleValue")').stdout
    same = 'getSlot("exampleValue") asSimpleString == text or getSlot("exampleValue") asString == text'
    assert matches(expected, shown) or db.eval(same, text=expected), f"{statement}gave {shown}"


def run_io(server, db, source):
    """Statements with no check go together, as they would in a file."""
    pending = ""
    for statement in statements_of(source):
        check = CHECK.search(statement.rstrip().rpartition("\n")[2])
        if not check:
            pending += statement
            continue
        db.exec(pending + "\nnil")
        pending = ""
        if check[1] == "=>":
            check_value(server, db, statement, check[2])
            continue
        with pytest.raises(RpcError) as failure:
            db.exec(statement)
        assert matches(f"...{check[2]}...", f"{failure.value.error.get('type')}: {failure.value}"), statement
    db.exec(pending + "\nnil")


def run_console(server, directory, session):
    env = environment(SLOTDB_ADDRESS=server.address, PYTHONPATH=ROOT / "clients/python")
    env["PATH"] = f"{SLOTDB.parent}:{SERVER.parent}:{Path(sys.executable).parent}:{env['PATH']}"
    for entry in re.split(r"(?m)^\$ ", session)[1:]:
        command, expected = re.fullmatch(r"((?:[^\n]*\\\n)*[^\n]*(?:\n> [^\n]*)*)\n(.*)", entry, re.S).groups()
        done = subprocess.run(
            ["bash", "-c", command.replace("\n> ", "\n")],
            cwd=directory,
            env=env,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=PATIENCE_SECONDS,
        )
        assert_no_sanitizer_report(done.stdout)
        assert matches(expected, done.stdout), f"$ {command}\n{done.stdout}"
        assert done.returncode == 0 or expected.strip(" .\n"), f"$ {command}\n{done.stdout}"


ALL_PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/**/*.md")])


@pytest.mark.parametrize("page", [page for page in ALL_PAGES if blocks_of(page)], ids=lambda page: page.name)
def test_examples(page, server, db, tmp_path, monkeypatch):
    directory = tmp_path / "page"
    directory.mkdir()
    monkeypatch.chdir(directory)  # flags may name the files that the page makes
    for language, attributes, body in blocks_of(page):
        names = [word[len("file=") :] for word in attributes if word.startswith("file=")]
        if names:
            (directory / names[0]).write_text(body)
        elif "flags" in attributes:
            server.options = body.split()[3:]
            db = server.restart()
        elif language == "io":
            run_io(server, db, body)
        else:
            run_console(server, directory, body)


@pytest.mark.parametrize("source", ["1 + 1 // => 3", "1 // raises: anything", "oops // raises: another", "oops"])
def test_a_wrong_example_fails(shared_server, shared_db, source):
    with pytest.raises((AssertionError, RpcError, pytest.fail.Exception)):
        run_io(shared_server, shared_db, source)


def test_an_operator_joins_the_lines_of_an_example():
    statements = ["a +\nb\n", "a\n// why\nand b\n", '-a .. "+"\n', "+ := 1\n", "order\n", ""]
    assert list(statements_of("".join(statements))) == statements
