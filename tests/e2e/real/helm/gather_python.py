"""gather_python.py APP FOLDER: fills FOLDER with this Python, gRPC, and APP as /app.

Prints the path of the interpreter.
"""

import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

UNUSED = (
    "__pycache__",
    "site-packages",
    "test",
    "idlelib",
    "ensurepip",
    "config-*",
    "_tkinter*",
)
PACKAGES = ("grpc", "grpc_health", "grpc_reflection", "google")


def main(app: Path, folder: Path) -> None:
    def inside(path: str | Path) -> Path:
        target = folder / Path(path).relative_to("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    def copy_tree(source: Path, target: Path) -> None:
        shutil.copytree(source, target, ignore=shutil.ignore_patterns(*UNUSED))

    python = Path(sys.executable).resolve()
    standard, installed = (
        Path(sysconfig.get_path(name)) for name in ("stdlib", "platlib")
    )
    shutil.copy(python, inside(python))
    copy_tree(standard, inside(standard))
    copy_tree(app, folder / "app")
    for package in PACKAGES:
        copy_tree(installed / package, folder / "app" / package)
    shutil.copy(installed / "typing_extensions.py", folder / "app")

    linked = [python, *folder.rglob("*.so")]
    listing = subprocess.run(
        ["ldd", *linked], capture_output=True, text=True, check=False
    ).stdout
    for library in set(re.findall(r"(/\S+) \(0x", listing)):
        shutil.copy(library, inside(library))
    print(python)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
