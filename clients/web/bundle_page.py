"""Bundles the inspector's page with its libraries and their licences: bundle_page.py ESBUILD NPM FOLDER DEPFILE"""
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from page_libraries import PAGE, install_libraries


def bundle(esbuild: str, folder: Path) -> list[str]:
    """Gives the files that went into the bundle."""
    with tempfile.NamedTemporaryFile() as report:
        subprocess.run([esbuild, "inspector=src/main.tsx", "--bundle", "--format=esm", "--target=es2022", "--minify",
                        "--jsx=automatic", "--jsx-import-source=preact", "--legal-comments=none", "--log-level=warning",
                        "--loader:.woff2=file", "--asset-names=[name]", f"--outdir={folder}",
                        f"--metafile={report.name}"], cwd=PAGE, check=True)
        return list(json.loads(Path(report.name).read_bytes())["inputs"])


def licences(inputs: list[str]) -> str:
    packages = json.loads((PAGE / "package-lock.json").read_bytes())["packages"]
    parts = ["The inspector's page holds these libraries.\n"]
    for path, package in packages.items():
        if any(name.startswith(f"{path}/") for name in inputs):
            licence = min((PAGE / path).glob("LICEN[CS]E*")).read_text("utf-8")
            parts.append(f"==== {path.rpartition('node_modules/')[2]} {package['version']} ====\n\n{licence}")
    return "\n".join(parts)


def main(esbuild: str, npm: str, folder: str, depfile: str) -> None:
    install_libraries(npm)
    inputs = bundle(esbuild, Path(folder).resolve())
    Path(folder, "licences.txt").write_text(licences(inputs), "utf-8")
    sources = (str(PAGE / name).replace(" ", "\\ ") for name in inputs if not name.startswith("node_modules/"))
    Path(depfile).write_text(f"{folder}/inspector.js: {' '.join(sources)}\n", "utf-8")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except subprocess.CalledProcessError as failure:
        sys.exit(failure.returncode)
