"""Writes the C table of the files that are built into `slotdb`: embed.py FILE... > files.c"""
import sys
from pathlib import Path

paths = [Path(name) for name in sys.argv[1:]]
print('#include "clients/web/http/static_files.h"')
for number, path in enumerate(paths):
    print(f"static const unsigned char file{number}[] = {{{','.join(map(str, path.read_bytes()))}}};")
print("const BuiltInFile built_in_files[] = {")
for number, path in enumerate(paths):
    print(f'    {{"/{path.name}", file{number}, sizeof file{number}}},')
print("    {0},\n};")
