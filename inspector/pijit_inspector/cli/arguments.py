"""The commands, their options and their help."""

import argparse
import os
import re
import textwrap
from typing import TYPE_CHECKING, Any, NoReturn

from pijit.trace.format import DEFAULT_BUDGET
from pijit_inspector.cli.output import UsageError, write_lines
from pijit_inspector.queries.store.samples import DEFAULT_SAMPLE, samples

if TYPE_CHECKING:
    Commands = argparse._SubParsersAction["CommandParser"]

PROGRAM = "pijit-inspect"
BACKENDS = ("native", "sim", "numpy")
STAGES = ("bytecode", "captured", "optimized", "fused", "tiled", "encoded", "schedule")
_LAST_PORT = 65535
_HELP_WIDTH = 78
_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(?:i?b)?|b?)", re.ASCII | re.IGNORECASE)


class CommandParser(argparse.ArgumentParser):
    def __init__(self, description: str = "", examples: tuple[str, ...] = (), **rest: Any) -> None:
        super().__init__(
            description=textwrap.fill(description, _HELP_WIDTH),
            epilog="\n  ".join(["examples:", *(f"{PROGRAM} {each}" for each in examples)]),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
            **rest,
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")

    def add_flag(self, name: str, purpose: str) -> None:
        self.add_argument(name, action="store_true", help=purpose)

    def add_file(self, has_json: bool = False) -> None:
        self.add_argument("file", metavar="FILE", help="a trace, a snapshot, a dump or a folder")
        if has_json:
            self.add_flag("--json", "print one JSON document")

    def add_source(self) -> None:
        purpose = "a folder with the source files that another compiler's dump names"
        self.add_argument("--source", metavar="DIR", help=purpose)

    def add_count(self, name: str, purpose: str) -> None:
        self.add_argument(name, metavar="N", type=_count, help=purpose)

    def add_graph(self) -> None:
        self.add_argument("--graph", metavar="N", type=int, help="from 0 (default: every graph)")

    def add_backend(self, purpose: str) -> None:
        self.add_argument("--backend", metavar="B", help=f"{purpose}: {', '.join(BACKENDS)}")

    def add_web(self) -> None:
        self.add_flag("--web", "serve the inspector to a browser on this machine")
        purpose = "the port for --web (default: any that is free)"
        self.add_argument("--port", metavar="N", type=_port, help=purpose)


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0")
    return int(text)


def _size(text: str) -> int:
    """Parse a number of bytes. Each unit is 1,024 of the one before, however it is spelled."""
    if not (match := _SIZE.fullmatch(text.strip())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 256M, 1G or 64MiB")
    number, unit = match.groups(default="b")
    return int(float(number) * (1 << 10 * "bkmgt".index(unit.lower())))


def _port(text: str) -> int:
    if (port := _count(text)) > _LAST_PORT:
        raise argparse.ArgumentTypeError(f"the last port is {_LAST_PORT}")
    return port


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from pijit import __version__

        write_lines([f"{PROGRAM} {__version__}"])
        parser.exit()


def _command(commands: "Commands", handler: str, purpose: str, *examples: str) -> CommandParser:
    """Declare a command. ``handler`` is ``module:function`` here, and the function names it."""
    name = handler.partition(":")[2]
    examples = tuple(f"{name} {each}".strip() for each in examples)
    command = commands.add_parser(name, help=purpose, description=purpose, examples=examples)
    command.set_defaults(handler=handler)
    return command


def _add_recording(commands: "Commands") -> None:
    trace = _command(
        commands,
        "recording:trace",
        "run a script, record it, and open the trace",
        "model.py",
        "model.py -f softmax --no-ui -o run.pijit -- --epochs 1",
    )
    trace.add_argument("file", metavar="FILE", help="a Python script, or a trace to open")
    trace.add_argument("-o", dest="out", help="the trace to write (default: SCRIPT.pijit, here)")
    trace.add_flag("--no-ui", "record, but do not open the trace")
    trace.add_flag("--watch", "run it again whenever one of its files is saved")
    trace.add_web()
    debug = _command(
        commands,
        "recording:debug",
        "run a script live, paused in the debugger",
        "model.py -f softmax",
        "flow.py --to '14 if t == 50'",
    )
    debug.add_argument("file", metavar="SCRIPT", help="a Python script")
    debug.add_argument("-o", dest="out", help="keep the trace in this file")
    debug.add_argument("--to", metavar="BREAKPOINT", help="run to this before the first pause")
    debug.add_web()
    for command, file in ((trace, "FILE"), (debug, "SCRIPT")):
        command.usage = f"%(prog)s {file} [options] [-- ARGS]"
        command.add_argument(
            "-f",
            dest="functions",
            metavar="FUNCTION",
            action="append",
            default=[],
            help="jit this function of an unmodified script: name, Class.method or module:name",
        )
        command.add_flag("--auto", "compile what pays, also in a script that uses pijit or with -f")
        command.add_backend("run every function on this")
        command.add_flag("--values", "keep the run's values, to go back to any visit of any line")
        purpose = (
            f"room for values, such as 1G; implies --values (default: {DEFAULT_BUDGET >> 20}M)"
        )
        command.add_argument("--budget", metavar="SIZE", type=_size, help=purpose)


def _add_editors(commands: "Commands") -> None:
    purpose = "serve the Debug Adapter Protocol to an editor, on standard input and output"
    _command(commands, "editors:dap", purpose, "")


def _add_showing(commands: "Commands") -> None:
    demo = _command(commands, "commands:demo", "open a bundled sample", "", "solver --web")
    names = f"{', '.join(samples())} (default: {DEFAULT_SAMPLE})"
    demo.add_argument("name", metavar="NAME", nargs="?", default=DEFAULT_SAMPLE, help=names)
    demo.add_web()

    purpose = "print the functions, breaks and recompiles of a trace"
    summary = _command(commands, "commands:summary", purpose, "run.pijit --json")
    summary.add_file(has_json=True)
    summary.add_source()

    dump = _command(
        commands,
        "commands:dump",
        "print one stage of the compiler",
        "run.pijit --stage fused --graph 0",
        "run.pijit --stage optimized --format json -o graph.json",
    )
    dump.add_file()
    dump.add_argument("--stage", required=True, help=f"{', '.join(STAGES)}, or any in the summary")
    dump.add_graph()
    purpose = "print what changed since that stage (default: the one that the pass was given)"
    dump.add_argument("--diff", metavar="STAGE", nargs="?", const="", help=purpose)
    dump.add_source()
    dump.add_argument("--format", choices=("ssa", "json"), default="ssa", help="(default: ssa)")
    dump.add_argument("-o", dest="out", help="write to this file")


def _add_answers(commands: "Commands") -> None:
    purpose = "show where the run's time went, by line and by function"
    profile = _command(commands, "answers:profile", purpose, "run.pijit", "run.pijit --json")
    profile.add_file(has_json=True)

    purpose = "explain a source line, or list the findings by their cost"
    why = _command(commands, "answers:why", purpose, "run.pijit", "run.pijit model.py:7")
    why.add_file(has_json=True)
    why.add_argument("position", metavar="PATH:LINE", nargs="?", help="the line to explain")
    why.add_argument("--op", metavar="NAME", help="give this op's history, as in %%12 or store")
    why.add_argument("--stage", help="the stage that has the op (default: captured)")
    why.add_graph()
    why.add_argument("--slice", choices=("backward", "forward"), help="give the op's slice instead")

    purpose = "compare two traces; the status is 1 if they differ"
    diff = _command(commands, "answers:diff", purpose, "model.pijit run.pijit")
    diff.add_file(has_json=True)
    diff.add_argument("other", metavar="FILE", help="the one to compare it with")
    diff.add_flag("--ui", "show them side by side in the inspector")

    purpose = "fail past a budget of breaks or recompiles; with neither, allow none"
    check = _command(commands, "answers:check", purpose, "run.pijit --max-breaks 0")
    check.add_file(has_json=True)
    check.add_count("--max-breaks", "source positions that may break a graph")
    check.add_count("--max-recompiles", "compiles that failed guards may cause")

    purpose = "write a timeline, a drawing or a report"
    export = _command(commands, "answers:export", purpose, "run.pijit --format html -o report.html")
    export.add_file()
    formats = "a timeline, the fused graphs, or a page with the source and the findings"
    export.add_argument(
        "--format", choices=("perfetto", "dot", "html"), required=True, help=formats
    )
    export.add_argument("-o", dest="out", required=True, help="the file to write, or -")
    for command in (why, diff, export):
        command.add_source()


def _add_values(commands: "Commands") -> None:
    value = _command(
        commands,
        "values:value",
        "print the variables, or an expression, just before a visit of a line",
        "run.pijit flow.py:23",
        "run.pijit flow.py:23 '(p < 0).sum()' --visit 308",
        "run.pijit flow.py:23 p -o p.npy",
    )
    purpose = "show a variable at each visit of a line"
    history = _command(commands, "values:history", purpose, "run.pijit flow.py:23 p")
    origin = _command(
        commands,
        "origins:origin",
        "follow a number back to where it came from",
        "run.pijit flow.py:23 'p[1, 106]' --visit 308",
        "run.pijit flow.py:23 dt --steps 100 --json",
    )
    for command in (value, history, origin):
        command.add_file(has_json=True)
        command.add_argument("position", metavar="PATH:LINE", help="the line")
    value.add_argument(
        "expression", metavar="EXPRESSION", nargs="?", help="(default: every variable)"
    )
    origin.add_argument("element", metavar="ELEMENT", help="one number, written as in Python")
    for command in (value, origin):
        command.add_count("--visit", "which run of the line, from 1 (default: the last)")
    origin.add_count("--steps", "how many ops to go back (default: 40)")
    value.add_argument("-o", dest="out", metavar="OUT", help="also save it, as .npy or .npz")
    history.add_argument("name", metavar="NAME", help="a variable, or any expression")


def _add_replaying(commands: "Commands") -> None:
    simulate = _command(
        commands,
        "replaying:simulate",
        "what if: schedule the recorded call again after a change",
        "run.pijit --device npu-large --no-fusion",
        "run.pijit --sweep",
    )
    simulate.add_file(has_json=True)
    simulate.add_graph()
    simulate.add_argument("--device", metavar="D", help="npu-small, npu-large or a TOML file")
    simulate.add_argument("--tiles", metavar="T", help="16x64, or cube=32x64x32")
    simulate.add_count("--cores", "vector cores")
    simulate.add_count("--cube-cores", "cube cores")
    simulate.add_flag("--no-fusion", "give each op a kernel of its own")
    simulate.add_flag("--no-stitching", "do not let a loop's trips overlap")
    simulate.add_argument("--no-pass", metavar="PASS", help="leave out this pass")
    simulate.add_flag("--sweep", "try tile shapes, and plot them")
    simulate.add_argument("-o", dest="out", help="save the what-if as a trace")

    purpose = "run a dumped stage, with no source"
    run = _command(commands, "replaying:run", purpose, "graph.json --backend sim -o outputs.npz")
    run.add_argument("file", metavar="SNAPSHOT", help="what dump wrote, or a trace")
    run.add_graph()
    run.add_argument("--inputs", metavar="FILE.npz", help="the arrays, by name or in order")
    run.add_backend("run it on this")
    run.add_argument("-o", dest="out", metavar="OUT.npz", help="save the outputs")


def command_parser() -> tuple[CommandParser, dict[str, CommandParser]]:
    """Build the parser of every form but ``pijit-inspect FILE``, and that of each command."""
    parser = CommandParser(
        prog=PROGRAM,
        usage=f"{PROGRAM} FILE [--source DIR] [--web [--port N]]\n       {PROGRAM} COMMAND ...",
        description="A time-travel debugger for pijit. Given a FILE, it opens it: a trace, a "
        "folder of them, a dump of LLVM, MLIR, XLA, JAX, numba, ONNX, PyPTO, torch.compile or "
        "MindSpore, a folder of numbered passes, or a Chrome trace; - is standard input. "
        "Without a terminal, it prints the summary.",
        examples=(
            "demo                         # look around a sample",
            "trace model.py -f softmax    # jit one function, and record it",
            "model.pijit                  # open that trace again",
            "profile model.pijit          # where does the time go?",
            "why model.pijit              # what kept it from being faster?",
            "dump --help                  # a command's options and examples",
        ),
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    parser.add_argument(
        "--completion",
        metavar="SHELL",
        choices=("bash", "zsh", "fish"),
        help="print the tab completion for bash, zsh or fish",
    )
    parser.add_source()
    parser.add_web()
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", prog=PROGRAM)
    for add in (_add_recording, _add_showing, _add_answers, _add_values, _add_replaying):
        add(commands)
    _add_editors(commands)
    return parser, commands.choices


def _file_parser() -> CommandParser:
    parser = CommandParser(prog=PROGRAM, add_help=False)
    parser.add_argument("file", nargs="?")
    parser.add_source()
    parser.add_web()
    parser.set_defaults(handler="commands:open_file")
    return parser


def _parse(words: list[str]) -> argparse.Namespace:
    parser, commands = command_parser()
    choices = ", ".join(commands)
    first = words[0] if words else ""
    if words == [first] and first != "demo" and first in commands and os.path.exists(first):
        return _file_parser().parse_args(words)  # A folder may well be called run, dump or trace.
    if first in ("trace", "debug"):
        end = words.index("--") if "--" in words else len(words)
        return parser.parse_args(words[:end], argparse.Namespace(script_arguments=words[end + 1 :]))
    if first in commands or first.partition("=")[0] in ("--version", "--completion"):
        return parser.parse_args(words, argparse.Namespace(handler="completion:completion"))
    if {"-h", "--help"} & set(words):
        return parser.parse_args(["--help"])
    options, unknown = _file_parser().parse_known_args(words)
    if options.file in commands and not os.path.exists(options.file):
        parser.error(f"the command comes first: {PROGRAM} {options.file} ...")
    if unknown and first == options.file and not os.path.exists(first):
        parser.error(f"{first!r} is not a command: choose from {choices}")
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if options.file is None:
        parser.error(f"give a trace to open, or one of the commands {choices}")
    return options


def parse(words: list[str]) -> argparse.Namespace:
    """Parse the command line. The result's ``handler`` names the function to run."""
    options = _parse(words)
    options.words = words
    if options.port is not None and not options.web:
        raise UsageError("--port goes with --web")
    return options
