"""Tab completion: shtab turns the parser into a script for the shell."""

from argparse import Action, Namespace

import shtab

from pijit_inspector.cli import arguments
from pijit_inspector.cli.output import write_lines
from pijit_inspector.queries.store.samples import samples

_PATHS = ("file", "other", "out", "inputs", "source")
_PREFIX = "_shtab_pijit_inspect"
_FILE_AS_FIRST_WORD = {
    "bash": f"{_PREFIX}_pos_0_COMPGEN=_shtab_compgen_files",
    "zsh": f"functions[{_PREFIX}_commands]+='; _files'\n"
    f"functions[{_PREFIX}]+='; [[ -n $state && -e ${{(Q)words[1]}} ]] && compadd -- --web --port'",
    "fish": f"complete -c {arguments.PROGRAM} -a '(__fish_complete_path (commandline -ct))' "
    f"-n '{_PREFIX}_using; and test ${_PREFIX}_npos -eq 0'",
}
"""shtab offers only the commands there, since argparse cannot say "a command or a file"."""


def _suggest(argument: Action) -> None:
    """Give an argument the words to complete.

    They are not its ``choices`` when parsing: other values are right too, or get a better error.
    """
    words = {
        "backend": arguments.BACKENDS,
        "stage": arguments.STAGES,
        "device": ("npu-small", "npu-large"),
        "name": tuple(samples()),
    }
    argument.choices = words.get(argument.dest, argument.choices)
    if argument.dest in _PATHS:
        argument.complete = shtab.FILE  # type: ignore[attr-defined]


def completion(options: Namespace) -> int:
    parser, commands = arguments.command_parser()
    for command in commands.values():
        for argument in command._actions:
            _suggest(argument)
    shell, addition = options.completion, _FILE_AS_FIRST_WORD[options.completion]
    if shell == "fish":  # Its script erases whatever comes before it.
        script = f"{shtab.complete(parser, shell)}\n{addition}"
    else:
        script = shtab.complete(parser, shell, preamble=addition)
    write_lines(script.split("\n"))
    return 0
