"""What the names of a folder's files say about their order."""

import re
from collections import defaultdict
from itertools import takewhile
from pathlib import PurePosixPath

from pijit_inspector.readers.io.files import InputFile
from pijit_inspector.readers.kinds import Found

KERNEL_STAGES = (".ttir", ".ttgir", ".llir", ".ptx", ".amdgcn")
"""The endings of the files that Triton keeps for a kernel, in order."""
_NUMBER = re.compile(r"[0-9]{1,18}")
_AROUND_NAME = re.compile(r"^[0-9]+[a-z]?[-_. ]+|^[0-9]+|[-_. ]+[0-9]+$")


def plain_name(file: InputFile) -> PurePosixPath:
    return file.name.with_suffix("") if file.name.suffix == ".gz" else file.name


def numbers_in(name: str) -> list[int]:
    return [int(each) for each in _NUMBER.findall(name)]


def in_order_of_passes(files: list[InputFile]) -> list[InputFile]:
    """Sort numbered files, which may be in a tree of folders as MLIR writes it.

    There the first number of a function's file is that of the module's pass before it.
    """

    def rank(file: InputFile) -> tuple[list[int], int, PurePosixPath, list[int], str]:
        numbers, name = numbers_in(file.name.name), file.name
        return numbers[:1], len(name.parts), name.parent, numbers, name.name

    return sorted(files, key=rank)


def _stage_names(names: list[str]) -> list[str]:
    """Name each stage by what follows the start that all files share, without its number."""
    shared = takewhile(lambda column: len(set(column)) == 1, zip(*names, strict=False))
    start = len("".join(column[0] for column in shared).rstrip("0123456789"))
    start = start if names[0][start : start + 1].isdigit() else 0
    is_named_last = len({each.rpartition(".")[2] for each in names}) > 1  # As GCC's files are.
    found = []
    for name in names:
        stem, _, suffix = (
            name[start:].rpartition(".") if "." in name[start:] else (name[start:], "", "")
        )
        own = _AROUND_NAME.sub("", f"{stem}." if is_named_last else stem).rstrip(".")
        found.append(own or (suffix if is_named_last else "") or stem or name)
    return found


def numbered(files: list[InputFile]) -> list[list[tuple[str, InputFile]]]:
    """Find the series of numbered files, each in order and with a name for every stage.

    A series is in one folder, and the names of its files agree up to their numbers or end in them.
    """
    series: dict[tuple[PurePosixPath, str], list[InputFile]] = defaultdict(list)
    for file in files:
        if first := _NUMBER.search(plain_name(file).stem):
            series[file.name.parent, file.name.name[: first.start()]].append(file)
    found = [sorted(own, key=lambda x: numbers_in(x.name.name)) for own in series.values()]
    ending: dict[PurePosixPath, list[InputFile]] = defaultdict(list)
    for file, *_ in (own for own in found if len(own) == 1):
        if plain_name(file).stem[-1].isdigit():
            ending[file.name.parent].append(file)
    found += [
        sorted(own, key=lambda x: numbers_in(plain_name(x).stem)[-1]) for own in ending.values()
    ]
    return [
        list(zip(_stage_names([plain_name(file).name for file in own]), own, strict=True))
        for own in found
        if len({tuple(numbers_in(file.name.name)) for file in own}) > 1
    ]


def _is_text(file: InputFile) -> bool:
    try:
        head = file.head()
    except OSError:
        return False
    return "\0" not in head and head.count("\ufffd") <= len(head) // 50


def stage_files(found: Found) -> list[InputFile]:
    """Choose the text files that are stages by their names: numbered ones, and Triton's."""
    files = [x for kind, own in found.items() for x in own if kind is None or kind.notation]
    chosen = [file for own in numbered(files) for _, file in own]
    chosen += [file for file in files if plain_name(file).suffix in KERNEL_STAGES]
    return [file for file in chosen if _is_text(file)]
