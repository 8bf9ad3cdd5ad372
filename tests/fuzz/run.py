"""Fuzzes one target with atheris, which must be installed.

Usage: python tests/fuzz/run.py NAME [SECONDS] [libFuzzer's flags]

It goes on after an error, and saves the shortest input for each place that raised one in
build/fuzz/NAME/. So does libFuzzer for a hang, a crash or too much memory, which end the run.
Once the fault is mended, move the input to tests/fuzz/kept/NAME/ under a name that says what it is.
"""

import sys
import traceback
from pathlib import Path

import atheris
import fuzzing

SECONDS_FOR_AN_INPUT = 20
MEGABYTES = 4096


def _prepare(name: str, target: fuzzing.Target, out: Path) -> list[str]:
    (corpus := out / "corpus").mkdir(parents=True, exist_ok=True)
    for number, data in enumerate([*target.seeds(), *map(fuzzing.contents, fuzzing.kept(name))]):
        (corpus / f"seed{number}").write_bytes(data)
    words = (word.encode() if isinstance(word, str) else word for word in target.words)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in words)
    (out / "words").write_text("".join(f'"{word}"\n' for word in escaped))
    return [str(corpus), f"-artifact_prefix={out}/", *[f"-dict={out}/words"] * bool(target.words)]


def main(name: str, seconds: str = "120", *flags: str) -> None:
    with atheris.instrument_imports(include=["pijit", "pijit_inspector"]):
        target = fuzzing.target(name)
    out, shortest = Path("build", "fuzz", name), dict[str, int]()

    def attempt(data: bytes) -> None:
        try:
            target.attempt(data)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = next((each for each in frames[::-1] if "pijit" in each.filename), frames[-1])
            place = f"{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}"
            if place not in shortest:
                print(f"found {out / place}: {error!s:.200}", file=sys.stderr)
            if len(data) < shortest.get(place, len(data) + 1):
                shortest[place] = len(data)
                (out / place).write_bytes(data)

    limits = (
        f"-max_total_time={seconds}",
        f"-timeout={SECONDS_FOR_AN_INPUT}",
        f"-rss_limit_mb={MEGABYTES}",
    )
    mutator = {"custom_mutator": target.mutate} if target.mutate else {}
    atheris.Setup([sys.argv[0], *_prepare(name, target, out), *limits, *flags], attempt, **mutator)
    atheris.Fuzz()


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in fuzzing.names():
        sys.exit(f"{__doc__}\nTargets: {', '.join(fuzzing.names())}")
    main(*sys.argv[1:])
