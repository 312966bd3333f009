"""Checks that includes point one way. Prints each that does not, and then exits with 1.

The table is that of docs/architecture.md. Usage: layers.py [ROOT]
"""
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each of these may include itself and those before it.
CORE = ["base", "heap", "types", "record", "syntax", "eval", "lib", "task", "class", "query", "each", "deploy", "lint"]
SERVER = ["live", "net", "auth"]
ENGINE = ["core/", "store/", "protocol/", "server/engine/"]
SHARED = ["server/log.h", "server/options.h"]  # by all of the server but the engine

# A folder, and what its files may include besides each other. The longest folder that holds a file counts.
MAY_INCLUDE: dict[str, list[str]] = {
    **{f"core/{name}/": [f"core/{below}/" for below in CORE[:at]] for at, name in enumerate(CORE)},
    "core/": [],  # core.c, which puts them together
    "store/": ["core/base/"],
    "protocol/": ["core/base/"],
    **{
        f"server/{name}/": [*ENGINE, *SHARED, *(f"server/{below}/" for below in SERVER[:at])]
        for at, name in enumerate(SERVER)
    },
    "server/engine/": ENGINE,
    "server/": ENGINE,
    "clients/": ["core/base/", "protocol/"],
}

# Libraries that would bring sockets, an event loop, files or clocks where they do not belong.
NETWORK = ["uv.h", "raft", "openssl/", "sys/socket.h", "netinet/", "netdb.h"]
BANNED: dict[str, list[str]] = {
    "core/": [*NETWORK, "lmdb.h", "pthread.h", "fcntl.h"],
    "store/": NETWORK,
    "server/engine/": [*NETWORK, "lmdb.h"],
    "server/live/": NETWORK,
}

# Below the loop, clocks and randomness come from an Environment, which only this file makes from the machine's.
ENVIRONMENT = "core/base/environment.c"
AMBIENT = re.compile(r"\b(?:clock_gettime|gettimeofday|time|getrandom|randombytes_\w+|crypto_\w+_keygen|rand)\(")
INCLUDE = re.compile(r'#\s*include\s*([<"])([^">]+)')


def faults_of(name: str, source: str) -> Iterator[str]:
    layer = max((folder for folder in MAY_INCLUDE if name.startswith(folder)), key=len)
    banned = tuple(header for folder, headers in BANNED.items() if name.startswith(folder) for header in headers)
    for number, line in enumerate(source.splitlines(), 1):
        if found := INCLUDE.match(line):
            is_ours, header = found[1] == '"' and "/" in found[2], found[2]
            if header.startswith(banned) or (is_ours and not header.startswith((layer, *MAY_INCLUDE[layer]))):
                yield f"{name}:{number}: {layer} may not include {header}"
        elif banned and name != ENVIRONMENT and AMBIENT.search(line):
            yield f"{name}:{number}: take clocks and randomness from the Environment"


def main(root: Path) -> int:
    tops = sorted({folder.split("/")[0] for folder in MAY_INCLUDE})
    paths = [path for top in tops for path in sorted((root / top).rglob("*.[ch]")) if "node_modules" not in path.parts]
    faults = [fault for path in paths for fault in faults_of(path.relative_to(root).as_posix(), path.read_text())]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1]))
