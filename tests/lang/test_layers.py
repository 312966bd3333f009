"""The check of layers, which `./dev test lint` runs, and what only the linker can see."""
import re
import subprocess

import layers
import pytest

from harness import BUILD, ROOT


@pytest.mark.parametrize("name, line", [
    ("core/heap/a.c", '#include "core/types/list.h"'),
    ("core/lib/text/a.c", '#include "core/class/model.h"'),
    ("core/eval/a.c", '#include "core/core.h"'),
    ("core/base/a.c", '#include "../heap/value.h"'),
    ("store/a.c", '#include "core/heap/vm.h"'),
    ("protocol/a.c", '#include "store/store.h"'),
    ("clients/cli/a.c", '#include "core/heap/value.h"'),
    ("server/engine/ops/a.c", '#include "server/net/connection.h"'),
    ("server/engine/a.c", '#include "server/log.h"'),
    ("server/engine/a.c", "#include <uv.h>"),
    ("server/net/a.c", '#include "server/server.h"'),
    ("server/engine/a.c", "uint64_t now = time(NULL);"),
    ("core/lib/a.c", "randombytes_buf(key, size);"),
])
def test_a_wrong_line_is_found(name, line):
    [fault] = layers.faults_of(name, f'#include "core/base/status.h"\n{line}\n')
    assert fault.startswith(f"{name}:2: ")


def test_core_calls_upwards_only_through_hooks():
    """A function could be declared in a low header and defined higher up, which no include would show."""
    hooks = set(re.findall(r"\w+", "".join(path.read_text() for path in ROOT.glob("core/*/*hooks.h"))))
    listing = subprocess.check_output(["nm", "-gA", "core/libcore.a"], cwd=BUILD, text=True)
    symbols = re.findall(rf"[/:]({'|'.join(layers.CORE)})_\w+\.c\.o:[ \w]* (\w) (\w+)$", listing, re.M)
    defined_in = {name: layers.CORE.index(layer) for layer, kind, name in symbols if kind != "U"}
    upwards = {name for layer, kind, name in symbols if defined_in.get(name, 0) > layers.CORE.index(layer)}
    assert "vm_raise" in upwards
    assert upwards - hooks == set()
