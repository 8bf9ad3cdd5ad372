"""What is public in the code is what the manual says is public."""

import importlib
import inspect
import pkgutil
import re
from dataclasses import fields

import numpy as np
import pytest

import pijit
from manual_pages import ROOT, USER_PAGES
from pijit_inspector.cli import arguments

API = (ROOT / "docs/python.md").read_text("utf-8")
ROWS = re.findall(r"(?m)^\| `(pijit[\w.]*)` \| (.*) \|$", API.partition("## What is public")[2])
PUBLIC = {module: re.findall(r"`(\w+)`", names) for module, names in ROWS}


def test_the_public_modules():
    assert list(PUBLIC) == ["pijit", "pijit.emitter", "pijit.errors", "pijit_inspector"]


@pytest.mark.parametrize("name", PUBLIC)
def test_all_is_the_documented_list(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == sorted(PUBLIC[name])
    assert all(inspect.getdoc(getattr(module, each)) for each in module.__all__)


def test_completion_offers_only_what_is_public():
    def offered(module):
        return {name for name in dir(module) if not name.startswith("_")}

    assert offered(pijit) == {*PUBLIC["pijit"], "emitter", "errors"}
    assert offered(pijit.emitter) == set(PUBLIC["pijit.emitter"])
    assert offered(pijit.errors) == set(PUBLIC["pijit.errors"])


def test_the_manual_offers_nothing_private():
    text = "\n".join(each.read_text("utf-8") for each in USER_PAGES)
    used = set(re.findall(r"(?<![\w./])(pijit(?:\.emitter|\.errors)?)\.(\w+)", text))
    for module, names in re.findall(r"from (pijit\S*) import (.*)", text):
        used |= {(module, name) for name in names.split(", ")}
    assert len(used) > 10
    modules = {("pijit", name) for name in ("emitter", "errors", "__version__")}
    assert {each for each in used - modules if each[1] not in PUBLIC.get(each[0], ())} == set()


def test_each_private_package_says_so():
    packages = [each.name for each in pkgutil.iter_modules(pijit.__path__, "pijit.") if each.ispkg]
    for name in {*packages, "pijit_inspector"} - set(PUBLIC):
        assert "private" in importlib.import_module(name).__doc__.lower(), name


def test_options_and_results_are_documented():
    def f(x):
        print(end="")
        return x + 1

    options = [*inspect.signature(pijit.jit).parameters][1:]
    counters = [each.name for each in fields(pijit.jit(f).stats)]
    assert [each for each in options + counters if f"\n| `{each}` |" not in API] == []
    explained = pijit.explain(f, np.ones(2))
    attributes = re.findall(r"`\.(\w+)`", API.partition("## `pijit.explain`")[2].partition("##")[0])
    owners = {*dir(explained), *dir(explained.breaks[0]), "what", "site"}
    assert attributes and set(attributes) <= owners


def test_each_environment_variable_is_documented():
    sources = [*(ROOT / "core").rglob("*.py"), *(ROOT / "inspector").rglob("*.py")]
    read = {name for each in sources for name in re.findall(r"PIJIT_\w+", each.read_text("utf-8"))}
    assert read - {"PIJIT_TRACE_OWNER", "PIJIT_PAGE"} == set(re.findall(r"PIJIT_\w+", API))


def test_the_synopsis_has_every_command_and_option():
    page = (ROOT / "docs/commands.md").read_text("utf-8")
    synopsis = page.partition("```text\n")[2].partition("```")[0].split("pijit-inspect ")[1:]
    parser, commands = arguments.command_parser()
    documented = {name: set() for name in [None, *commands]}
    for usage in synopsis:
        name = word if (word := usage.split()[0]) in commands else None
        documented[name] |= set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", usage))
    for name, command in {None: parser, **commands}.items():
        options = {each for action in command._actions for each in action.option_strings}
        assert documented[name] == options - {"-h", "--help"}, name
