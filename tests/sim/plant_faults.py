"""Plants each fault of faults/ in a copy of the tree, and runs the simulation until it is caught."""

import argparse
import filecmp
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Optional

ROOT = Path(__file__).resolve().parents[2]
PATCHES = sorted((ROOT / "tests/sim/faults").glob("*.patch"))
WORK = ROOT / "build/faults"
TREE, BUILD = WORK / "tree", WORK / "build"
CATCHERS = ROOT / "tests/sim/faults/seeds.json"  # the seed that last caught each fault
LIBRAFT = ROOT / "build/libraft"  # where ./dev unpacks it, if the system has none
FAILURE = r"^seed (\d+) failed: (.{,110})"
SOURCES = ["meson.build", "meson_options.txt", "core", "store", "protocol", "server", "clients", "tests"]


def apply(patch: Path, tree: Path, *flags: str) -> "subprocess.CompletedProcess[str]":
    command = ["patch", "-p1", "--fuzz=0", "--force", "--no-backup-if-mismatch", "-i", str(patch), *flags]
    return subprocess.run(command, cwd=tree, capture_output=True, text=True)


def copy_if_changed(source: str, copy: str) -> None:
    """A file that keeps its time is not compiled again."""
    if not os.path.exists(copy) or not filecmp.cmp(source, copy, shallow=False):
        shutil.copy(source, copy)


def copy_tree() -> None:
    TREE.mkdir(parents=True, exist_ok=True)
    ignored = shutil.ignore_patterns("node_modules", "__pycache__")
    for name in SOURCES:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, TREE / name, ignore=ignored, copy_function=copy_if_changed, dirs_exist_ok=True)
        else:
            copy_if_changed(str(ROOT / name), str(TREE / name))


def run_or_exit(*command: object) -> None:
    run = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if run.returncode:
        sys.exit(run.stdout + run.stderr)


def program_for(patch: Path) -> str:
    return "tests/sim/cluster/slotdb-cluster-sim" if patch.stem.startswith("cluster-") else "tests/sim/slotdb-sim"


def build(program: str) -> None:
    if not (BUILD / "build.ninja").exists():
        # A patch may leave a variable unused.
        options = ["-Doptimization=1", "-Dwerror=false", "-Dtests=enabled", f"-Dpkg_config_path={LIBRAFT}"]
        run_or_exit("meson", "setup", BUILD, TREE, *options)
    run_or_exit("ninja", "-C", BUILD, program)


def simulate(program: Path, *flags: object) -> str:
    return subprocess.run([program, *map(str, flags)], capture_output=True, text=True).stdout


def first_failure(program: str, ranges: list[tuple[int, int]], jobs: int) -> Optional[tuple[int, str]]:
    """The first seed, and its message, that fails with the planted fault and passes without it."""
    for first, last in ranges:
        while first <= last:
            report = simulate(BUILD / program, "--first", first, "--seeds", last + 1 - first, "--jobs", jobs)
            failures = sorted((int(seed), why) for seed, why in re.findall(FAILURE, report, re.MULTILINE))
            if not failures:
                break
            seed, why = failures[0]
            if simulate(WORK / Path(program).name, "--first", seed, "--seeds", 1).startswith("1 seeds passed"):
                return seed, why
            print(f"seed {seed} fails without any fault", flush=True)
            first = seed + 1
    return None


def is_caught(patch: Path, seeds: int, jobs: int) -> bool:
    planting = apply(patch, TREE, "--dry-run")
    if planting.returncode:
        print(f"{patch.stem}: the patch no longer applies\n{planting.stdout}", flush=True)
        return False
    files = [TREE / name for name in re.findall(r"^\+\+\+ b/(\S+)", patch.read_text(), re.MULTILINE)]
    originals = {file: file.read_bytes() for file in files}
    apply(patch, TREE).check_returncode()
    build(program_for(patch))
    catchers = json.loads(CATCHERS.read_text())
    last_time = [(catchers[patch.stem],) * 2] if patch.stem in catchers else []
    failure = first_failure(program_for(patch), [*last_time, (1, seeds)], jobs)
    for file, original in originals.items():
        file.write_bytes(original)
    if not failure:
        print(f"{patch.stem}: NOT CAUGHT by {seeds} seeds", flush=True)
        return False
    print(f"{patch.stem}: caught by seed {failure[0]}: {failure[1]}", flush=True)
    catchers[patch.stem] = failure[0]
    kept = {fault.stem: catchers[fault.stem] for fault in PATCHES if fault.stem in catchers}
    CATCHERS.write_text(json.dumps(kept, indent=2) + "\n")
    return True


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev faults", description=__doc__)
    parser.add_argument("names", nargs="*", help="only the faults whose names start so")
    parser.add_argument("--seeds", type=int, default=5000, help="the most to try on one fault")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    flags = parser.parse_args()
    patches = [patch for patch in PATCHES if patch.stem.startswith(tuple(flags.names or [""]))]
    if not patches:
        parser.error("no fault has such a name")
    copy_tree()
    for program in {program_for(patch) for patch in patches}:
        build(program)
        shutil.copy(BUILD / program, WORK)  # to tell the seeds that fail without any fault
    caught = sum(is_caught(patch, flags.seeds, flags.jobs) for patch in patches)
    print(f"{caught} of {len(patches)} faults were caught")
    return 0 if caught == len(patches) else 1


if __name__ == "__main__":
    sys.exit(main())
