"""Writes the C table of the files that are built into `slotdb`: embed.py FILE... > files.c"""
import sys
from pathlib import Path

# A compiler reads a string many times faster than a list of numbers.
ESCAPES = [chr(byte) if 32 <= byte < 127 and chr(byte) not in '"?\\' else f"\\{byte:03o}" for byte in range(256)]

print('#include "clients/web/http/static_files.h"')
print('#pragma GCC diagnostic ignored "-Woverlength-strings"')
print("const BuiltInFile built_in_files[] = {")
for path in map(Path, sys.argv[1:]):
    data = path.read_bytes()
    print(f'    {{"/{path.name}", (const unsigned char *)"{"".join(ESCAPES[byte] for byte in data)}", {len(data)}}},')
print("    {0},\n};")
