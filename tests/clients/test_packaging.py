"""Installs each client as its users would, outside the checkout, then stores and reads an object."""
import os
import shutil
import subprocess
import sys

from harness import BUILD, ROOT, environment


def run(command, directory, **env):
    done = subprocess.run(command, cwd=directory, env=environment(**env), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


C_PROGRAM = r"""
#include <slotdb.h>
#include <stdio.h>

int main(void) {
    Slotdb *db = slotdb_new(NULL);
    SlotdbValue *n = NULL;
    uint64_t id;
    if (slotdb_make(db, slotdb_nil(), SLOTDB_MAP({slotdb_text("n"), slotdb_int(7)}), &id) ||
        slotdb_get(db, SLOTDB_REF(id), slotdb_text("n"), &n))
        return puts(slotdb_message(db));
    printf("%d\n", (int)n->via.i64);
    slotdb_value_free(n);
    slotdb_free(db);
}
"""


def test_a_c_program_against_the_installed_library(server, tmp_path):
    run(["meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", tmp_path / "root"], tmp_path)
    installed = {path.name: path for path in (tmp_path / "root").rglob("*")}
    assert {"slotdb-server", "slotdb.1", "slotdb.service"} <= installed.keys()
    prefix = installed["slotdb.h"].parent.parent
    flags = run(["pkg-config", f"--define-variable=prefix={prefix}", "--cflags", "--libs", "slotdb"], tmp_path,
                PKG_CONFIG_PATH=installed["slotdb.pc"].parent).split()
    if "libasan" in run(["ldd", installed["libslotdb.so"]], tmp_path):
        flags.append("-fsanitize=address,undefined")
    (tmp_path / "main.c").write_text(C_PROGRAM)
    run(["cc", "-Wall", "-Werror", "main.c", *flags], tmp_path)
    assert run(["./a.out"], tmp_path, SLOTDB_ADDRESS=server.address) == "7"


def test_the_python_wheel(server, tmp_path):
    shutil.copytree(ROOT / "clients/python", tmp_path / "source")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-compile"]
    run([sys.executable, "-m", "pip", "install", *offline, "--target", "site", "./source"], tmp_path)
    program = "import slotdb; db = slotdb.connect(); db.root.a = db.new(n=7); print(db.root.a.n, slotdb.__file__)"
    printed = run([sys.executable, "-c", program], tmp_path, PYTHONPATH=tmp_path / "site",
                  SLOTDB_ADDRESS=server.address)
    assert printed == f"7 {tmp_path}/site/slotdb/__init__.py"
    assert (tmp_path / "site/slotdb/py.typed").exists()


def test_the_npm_package(server, tmp_path):
    client, modules = ROOT / "clients/typescript", tmp_path / "node_modules"
    source = tmp_path / "source"
    shutil.copytree(client, source, ignore=shutil.ignore_patterns("node_modules"))
    archive = run(["npm", "pack", "--silent", "--ignore-scripts"], source)
    shutil.unpack_archive(source / archive, modules)
    os.rename(modules / "package", modules / "slotdb")
    program = """import { connect } from "slotdb";
        const db = await connect();
        await db.set(db.root, "a", await db.new(null, { n: 7 }));
        console.log(String(await db.root.a.n));
        await db.close();"""
    assert run(["node", "--input-type=module", "-e", program], tmp_path, SLOTDB_ADDRESS=server.address) == "7"
    assert (modules / "slotdb/dist/index.d.ts").exists()
