"""Reads the manual's pages, and runs their code blocks as a reader would.

A block's language says what is done with it.

- A block whose first line is a comment with a file's path is saved as that file.
- ``diff`` edits the file that its first line names. The old lines must be there exactly once.
- ``python`` is run, in one namespace for the page.
- ``sh`` has one command a line, which must succeed.
- ``console`` has commands after ``$``, each with its output. A last line of ``…`` stands for the
  rest. After the language, ``varies`` says that the numbers depend on the machine, and a version
  that the output is that Python's. UPDATE_SNAPSHOTS=1 writes the real output into the page.
"""

import contextlib
import io
import itertools
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from markdown_it import MarkdownIt

from pijit_inspector.cli.main import main
from pijit_inspector.queries.backend import reloading

ROOT = Path(__file__).parents[2]
USER_PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [*USER_PAGES, *sorted((ROOT / "docs/internals").glob("*.md"))]
NOT_RUN = {
    r"pip install ": "it installs",
    r"make ": "it installs, and runs these tests",
    r"python benchmarks/": "it takes minutes",
    r"python tests/fuzz/": "it needs atheris",
    r"python examples/gpt2\.py": "it downloads a model",
    r"pijit-inspect .*--web": "it serves until it is stopped; see test_inspect_web.py",
}
MORE = "…"
_FILE_NAME = re.compile(r"# ([\w/-]+\.\w+)\n")
_VERSION = "{}.{}".format(*sys.version_info)


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def blocks(page):
    return [each for each in tokens(page) if each.type == "fence"]


def sections(page):
    """Return the code blocks under each second-level heading."""
    found, parsed = {}, tokens(page)
    for token, following in itertools.pairwise([*parsed, None]):
        if token.type == "heading_open" and token.tag == "h2":
            current = found[following.content] = []
        elif token.type == "fence":
            current.append(token)
    return found


def apply_diff(diff):
    header, *lines = diff.splitlines(keepends=True)
    path = Path(header.removeprefix("--- ").strip())
    old = "".join(line[1:] for line in lines if line[0] != "+")
    new = "".join(line[1:] for line in lines if line[0] != "-")
    text = path.read_text("utf-8")
    assert text.count(old) == 1, f"{path} should have these lines once:\n{old}"
    path.write_text(text.replace(old, new), "utf-8")


def steady(lines, varies):
    """Drop times, the order that they decide, and the digits that another CPU may round."""
    text = re.sub(r"(\.\d\d)\d+", r"\1", "\n".join(lines))
    text = re.sub(r"(?m)^\d\. |[\d.]+ [mµn]?s\b|[\d.]+%(?= of the )", "", text)
    text = re.sub(r"(?m)^(Longest:|  (compile )?time) .*", "", text)
    if _VERSION != "3.11":  # The pages count the steps of its bytecode.
        text = re.sub(r" @\d+", "", text)
    return sorted((re.sub(r"[\d.]+|s\b", "", text) if varies else text).splitlines())


class Reader:
    """Follows pages in the current folder. ``statuses`` has each ``pijit-inspect``'s status."""

    def __init__(self, **names):
        self.names, self.statuses = {"__name__": "__main__", **names}, []

    def follow(self, page, chosen=None):
        """Carry out the page's code blocks, or only the ``chosen`` ones."""
        for block in chosen or blocks(page):
            language, *marks = block.info.split() or [""]
            if named := _FILE_NAME.match(block.content):
                Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
                Path(named[1]).write_text(block.content, "utf-8")
            elif language == "diff":
                apply_diff(block.content)
            elif language == "python":
                source = "\n" * (block.map[0] + 1) + block.content
                exec(compile(source, page, "exec"), self.names)
            elif language == "sh":
                for command in filter(None, block.content.splitlines()):
                    self._run_unless_listed(command)
            elif language == "console":
                self._replay(page, block.content, marks)

    def _run_unless_listed(self, command):
        if not any(re.match(each, command) for each in NOT_RUN):
            self.run(command)
            return
        for word in shlex.split(command, comments=True):
            assert not word.endswith(".py") or (ROOT / word).exists(), command
        if target := re.match(r"make (\S+)", command):
            assert f"\n{target[1]}:" in (ROOT / "Makefile").read_text(), command

    def run(self, command):
        """Return a command's output. ``pijit-inspect`` runs in this process, to save imports."""
        piped = None
        if command.startswith("pijit-inspect "):
            own, _, command = command.partition(" | ")
            words = shlex.split(own, comments=True)[1:]
            with contextlib.redirect_stdout(output := io.StringIO()):
                try:
                    self.statuses.append(main(words))
                except SystemExit as ending:
                    self.statuses.append(ending.code)
            assert self.statuses[-1] in ((0, 1) if words[0] in ("check", "diff") else (0,)), own
            piped = output.getvalue()
            if not command:
                return piped
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        done = subprocess.run(
            ["bash", "-c", command],
            input=piped or "",
            capture_output=True,
            text=True,
            env={**os.environ, "PATH": path, "HOME": os.getcwd()},
            timeout=180,
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
        return done.stdout.replace(f"{os.getcwd()}/", "")

    def _replay(self, page, content, marks):
        is_varying, versions = "varies" in marks, set(marks) - {"varies"}
        is_other_python, replayed = versions and _VERSION not in versions, []
        for step in re.split(r"(?m)^\$ ", content)[1:]:
            command, *shown = step.splitlines()
            # A terminal does not get the comment that lets a stage load again.
            actual = [x for x in self.run(command).splitlines() if not x.startswith(reloading.MARK)]
            if shown[-1:] == [MORE] and len(actual) >= len(shown):
                actual = [*actual[: len(shown) - 1], MORE]
            replayed += [f"$ {command}", *actual]
        if is_other_python:
            return
        shown, actual = steady(content.splitlines(), is_varying), steady(replayed, is_varying)
        if os.environ.get("UPDATE_SNAPSHOTS") and shown != actual:
            text = page.read_text("utf-8")
            page.write_text(text.replace(content, "\n".join([*replayed, ""])), "utf-8")
        else:
            assert shown == actual, "\n".join([f"{page.name} should have:", *replayed])
