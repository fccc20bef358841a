"""Run clang-tidy on each of the project's source files, one file at a time although the build compiles whole folders.

It takes seconds a file. So a file that passed is not read again until it, a header of ours that it includes, or the
tools change.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TIDY = ROOT / ".env-lint/bin/clang-tidy"
SETTINGS = [ROOT / name for name in (".clang-tidy", ".env-lint/.installed", "environment.yml")]
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "equigraph" / "clang-tidy"


def sources(build: Path, env: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each file, with the compiler and its flags."""
    for entry in json.loads((build / "compile_commands.json").read_text()):
        unit, command = Path(entry["file"]), shlex.split(entry["command"])
        parts = re.findall(r'#include "(.*)"', unit.read_text()) if unit.parent.name == "Unity" else [unit]
        for file in (Path(part).resolve() for part in parts):
            if file.suffix == ".cpp" and not file.is_relative_to(build) and not file.is_relative_to(env):
                yield file, command[: command.index("-o")]


def fingerprint(file: Path, command: list[str]) -> str:
    _, *names = shlex.split(subprocess.check_output([*command, "-MM", file], text=True).replace("\\\n", ""))
    read = sorted(map(Path, names))
    return hashlib.sha256(b"".join(path.read_bytes() for path in [*SETTINGS, *read])).hexdigest()


def passes(file: Path, command: list[str], database: Path, env: Path) -> bool:
    mark = PASSED / fingerprint(file, command)
    if not mark.exists():
        flags = ["-p", str(database), "--quiet", f"--extra-arg=-isystem{env}/include"]
        if subprocess.run([TIDY, *flags, file], stderr=subprocess.DEVNULL, check=False).returncode != 0:
            return False
        mark.touch()
    return True


def main() -> None:
    build, env = (Path(folder).resolve() for folder in sys.argv[1:])
    commands, database = dict(sources(build, env)), build / "tidy"
    for folder in (PASSED, database):
        folder.mkdir(parents=True, exist_ok=True)
    entries = [
        {"directory": str(build), "file": str(file), "arguments": [*command, "-c", str(file)]}
        for file, command in commands.items()
    ]
    (database / "compile_commands.json").write_text(json.dumps(entries))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda file: passes(file, commands[file], database, env), commands))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
