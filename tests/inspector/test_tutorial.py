"""Runs the tutorial's commands and keys. Set UPDATE_SNAPSHOTS=1 to write their output into it."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from inspector_support import ROOT, SMALL, drive

from pijit_inspector.cli.main import main

PAGE = ROOT / "docs/tutorial.md"
BLOCK = re.compile(r"(?<=```console\n).*?(?=```)", re.DOTALL)
MOST_LINES = 17


def steady(text):
    """Without times, the order that they decide, and the digits that another CPU may round."""
    text = re.sub(r"(\.\d\d)\d+", r"\1", text)
    return sorted(re.sub(r"(?m)^\d\. |[\d.]+ m?s\b", "", text).splitlines())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return shutil.copytree(
        ROOT / "examples/puzzles", tmp_path_factory.mktemp("tutorial") / "puzzles"
    )


def test_the_tutorial_is_true(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    statuses = []

    def run(command):
        program, *words = shlex.split(command.removeprefix("$ "))
        if program == "python":
            done = subprocess.run(
                [sys.executable, *words], capture_output=True, text=True, check=True
            )
            return done.stdout.replace(f"{folder}/", "")
        statuses.append(main(words))
        lines = capsys.readouterr().out.splitlines(keepends=True)
        return "".join(lines[:MOST_LINES] + ["…\n"] * (len(lines) > MOST_LINES))

    def replayed(block):
        commands = re.findall(r"(?m)^\$ .*", block[0])
        found = "".join(f"{command}\n{run(command)}" for command in commands)
        assert os.environ.get("UPDATE_SNAPSHOTS") or steady(found) == steady(block[0])
        return found

    page = BLOCK.sub(replayed, PAGE.read_text())
    if os.environ.get("UPDATE_SNAPSHOTS"):
        PAGE.write_text(page)
    assert statuses == [0] * 10 + [1, 1, 0, 0, 0]

    prose = " ".join(page.split())
    journeys = re.findall(
        r'[Oo]pen `(\S+)` and press.*?((?:`\w+` ?)+)(?:for the recompile)?, which says "(.*?)"',
        prose,
    )
    assert len(journeys) == 2
    for trace, keys, words in journeys:

        async def journey(user, keys=keys, words=words):
            await user.press(keys.replace("`", ""))
            await user.wait_for(words)

        assert len(keys.split()) <= 5
        drive(trace, SMALL, journey)
