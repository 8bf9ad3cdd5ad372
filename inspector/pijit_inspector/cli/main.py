"""``pijit-inspect``: reads the arguments, runs one command, and reports what went wrong."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from pijit.errors import TraceError
from pijit_inspector.cli.output import INTERRUPTED, WRONG_CALL, UsageError, tell
from pijit_inspector.queries.samples import DEFAULT_SAMPLE, samples
from pijit_inspector.queries.trace import QueryError

_HOMES = {
    "commands": ("trace", "debug", "demo", "summary", "dump"),
    "answers": ("why", "simulate", "run", "diff", "check", "export"),
}
COMMANDS = {name: module for module, names in _HOMES.items() for name in names}


def _command(module: str, name: str) -> Callable[[Any], int]:
    """Loaded only now, so that --help is quick."""
    run: Callable[[Any], int] = getattr(importlib.import_module(f"{__package__}.{module}"), name)
    return run


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0")
    return int(text)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"pijit-inspect {version('pijit')}")
        parser.exit()


def _add_recording_options(command: _Parser) -> None:
    command.add_argument(
        "-f",
        dest="functions",
        metavar="FUNCTION",
        action="append",
        default=[],
        help="jit this function of an unmodified script: name, Class.method or module:name",
    )
    command.add_argument("--backend", metavar="B", help="native, sim or numpy, for every function")
    command.add_argument("--values", action="store_true", help="keep arguments and tiles' numbers")


def _add_answers(command: Callable[[str, str], _Parser]) -> None:
    def reading(name: str, purpose: str, has_json: bool = True, file: str = "FILE") -> _Parser:
        added = command(name, purpose)
        added.add_argument("file", metavar=file)
        if has_json:
            added.add_argument("--json", action="store_true", help="print one JSON document")
        return added

    why = reading("why", "explain a source line, or list the findings by their cost")
    why.add_argument("position", metavar="PATH:LINE", nargs="?")

    simulate = reading("simulate", "what if: schedule the recorded call again after a change")
    simulate.add_argument("--device", metavar="D", help="npu-small, npu-large or a TOML file")
    simulate.add_argument("--tiles", metavar="T", help="16x64, or cube=32x64x32")
    simulate.add_argument("--cores", metavar="N", type=_count, help="vector cores")
    simulate.add_argument("--cube-cores", metavar="N", type=_count)
    simulate.add_argument("--no-fusion", action="store_true")
    simulate.add_argument("--no-stitching", action="store_true")
    simulate.add_argument("--sweep", action="store_true", help="try tile shapes, and plot them")

    run = reading("run", "run a dumped stage, with no source", has_json=False, file="SNAPSHOT")
    run.add_argument("--inputs", metavar="FILE.npz", help="by name, or in order")
    run.add_argument("--backend", metavar="B", help="native, sim or numpy")
    run.add_argument("-o", dest="out", metavar="OUT.npz", help="save the outputs")
    for each in (simulate, run):
        each.add_argument("--graph", metavar="N", type=int, help="from 0 (default: every graph)")

    diff = reading("diff", "compare two traces; the status is 1 if they differ")
    diff.add_argument("other", metavar="FILE")
    diff.add_argument("--ui", action="store_true", help="show them side by side in the inspector")

    check = reading("check", "fail past a budget of breaks or recompiles; with neither, allow none")
    check.add_argument("--max-breaks", metavar="N", type=_count)
    check.add_argument("--max-recompiles", metavar="N", type=_count)

    export = reading("export", "write a timeline, a drawing or a report", has_json=False)
    export.add_argument("--format", choices=("perfetto", "dot", "html"), required=True)
    export.add_argument("-o", dest="out", required=True, help="the file to write, or -")


def _main_parser() -> _Parser:
    parser = _Parser(
        prog="pijit-inspect",
        usage="pijit-inspect FILE\n       pijit-inspect COMMAND ...",
        description="A time-travel debugger for pijit. Given a FILE, it opens it: a trace, a "
        "folder of them, a dump of PyPTO, torch.compile or MindSpore, or a Chrome trace. "
        "Without a terminal, it prints the summary.",
        epilog="To look around first, run: pijit-inspect demo",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    choices = parser.add_subparsers(title="commands", metavar="COMMAND", prog=parser.prog)

    def command(name: str, purpose: str, usage: str | None = None) -> _Parser:
        added = choices.add_parser(
            name, help=purpose, description=purpose, usage=usage, allow_abbrev=False
        )
        added.set_defaults(command=name)
        return added

    trace = command(
        "trace",
        "run a script, record it, and open the trace",
        "%(prog)s FILE [-o OUT] [--no-ui] [-f FUNCTION]... [--backend B] [--values] [-- ARGS]",
    )
    trace.add_argument("file", metavar="FILE", help="a Python script, or a trace to open")
    trace.add_argument("-o", dest="out", help="the trace to write (default: SCRIPT.pijit, here)")
    trace.add_argument("--no-ui", action="store_true", help="record, but do not open the trace")
    debug = command(
        "debug",
        "run a script live, paused in the debugger",
        "%(prog)s SCRIPT [-o OUT] [-f FUNCTION]... [--backend B] [--values] [-- ARGS]",
    )
    debug.add_argument("file", metavar="SCRIPT", help="a Python script")
    debug.add_argument("-o", dest="out", help="keep the trace in this file")
    for runner in (trace, debug):
        _add_recording_options(runner)

    demo = command("demo", "open a bundled sample")
    names = f"{', '.join(samples())} (default: {DEFAULT_SAMPLE})"
    demo.add_argument("name", metavar="NAME", nargs="?", default=DEFAULT_SAMPLE, help=names)

    summary = command("summary", "print the functions, breaks and recompiles of a trace")
    summary.add_argument("file", metavar="FILE")
    summary.add_argument("--json", action="store_true", help="print one JSON document")

    dump = command("dump", "print one stage of the compiler")
    dump.add_argument("file", metavar="FILE")
    stages = "bytecode, captured, optimized, fused, tiled, encoded, schedule, or any in the summary"
    dump.add_argument("--stage", required=True, help=stages)
    dump.add_argument("--graph", metavar="N", type=int, help="from 0 (default: every graph)")
    dump.add_argument("--format", choices=("ssa", "json"), default="ssa")
    dump.add_argument("-o", dest="out", help="write to this file")
    _add_answers(command)
    return parser


def _run(words: list[str]) -> int:
    script_arguments: list[str] = []
    if words[:1] in (["trace"], ["debug"]) and "--" in words:
        split = words.index("--")
        words, script_arguments = words[:split], words[split + 1 :]
    parser = _main_parser()
    if words and words[0] not in COMMANDS and not words[0].startswith("-"):
        if words[1:] in (["-h"], ["--help"]):
            return _run(words[1:])
        if words[1:]:
            parser.error(f"{words[0]!r} is not a command: choose from {', '.join(COMMANDS)}")
        return _command("commands", "open_trace")(words[0])
    options = parser.parse_args(words, argparse.Namespace(script_arguments=script_arguments))
    if "command" not in options:
        parser.error(f"give a trace to open, or one of the commands {', '.join(COMMANDS)}")
    return _command(COMMANDS[options.command], options.command)(options)


def main(argv: Sequence[str] | None = None) -> int:
    os.environ.pop("PIJIT_TRACE", None)  # Or `run` would record over the trace that it reads.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(list(sys.argv[1:] if argv is None else argv))
    except (TraceError, QueryError, UsageError) as error:
        tell(error)
        return WRONG_CALL
    except KeyboardInterrupt:
        return INTERRUPTED
