"""Makes one ES module of the TypeScript package, and lists its sources: bundle.py ESBUILD ENTRY OUTPUT DEPFILE"""
import os
import subprocess
import sys
from pathlib import Path

esbuild, entry, output, depfile = sys.argv[1:]
folder = Path(entry).resolve().parent
# The bundle's comments name each source by its path from the working directory.
subprocess.run([esbuild, Path(entry).name, "--bundle", "--format=esm", "--target=es2022", "--keep-names",
                "--log-level=warning", f"--outfile={os.path.abspath(output)}"], cwd=folder, check=True)
sources = (str(path).replace(" ", "\\ ") for path in sorted(folder.rglob("*.ts")))
Path(depfile).write_text(f"{output}: {' '.join(sources)}\n", "utf-8")
