"""The dumps of LLVM, MLIR, XLA, JAX, numba and ONNX, and folders of numbered passes."""

import gzip
import importlib.util
import json
import random
import subprocess
import sys

import pytest

import made_ir
from dump_support import everything, histories, nodes, summary_of
from made_dumps import tar, write_files
from pijit.errors import TraceError
from pijit.trace.events import Line
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.navigation import rewrites
from pijit_inspector.queries.passes import history, runs
from pijit_inspector.queries.store.pairing import Pairing
from pijit_inspector.readers.formats.onnx.weights import without_weights
from pijit_inspector.readers.io.files import InputFile
from pijit_inspector.readers.opening import opened
from pijit_inspector.readers.ssa import logs

TEXTS = made_ir.texts()


@pytest.fixture
def dump(tmp_path):
    return lambda text, **others: write_files(tmp_path, {"dump": text, **others}) / "dump"


def passes(path):
    return [(x["name"], x["function"], x["changed"]) for x in summary_of(path)["passes"]]


def fates(run, path, position, *more):
    answers = json.loads(run("why", path, position, "--json", *more))["answers"]
    return [(x["last_stage"], [op["op"] for op in x["ops"]], x["removed_by"]) for x in answers]


def changes(trace, stage, compile=0):
    rows = (x for x in rewrites.diff(trace, compile, stage) if x.sign != rewrites.KEPT)
    return [(x.sign, x.line.op, [x.line.text[a:b] for a, b in x.words]) for x in rows]


def story(trace, stage, op):
    line = next(each for each in stages.listing(trace, 0, stage) if each.op == op)
    return [(x.stage, x.verb, x.line.op) for x in history.of_line(trace, 0, stage, line)]


@pytest.mark.parametrize("make", [made_ir.llvm_log, made_ir.mlir_log, made_ir.numba_log])
@pytest.mark.parametrize(("old", "new"), [("\n", "   \n"), (" ", "\xa0")])
def test_a_log_copied_from_a_terminal_or_a_page(dump, make, old, new):
    expected = passes(dump(make()))
    assert any(changed for *_, changed in expected)
    assert passes(dump(make().replace(old, new))) == expected


def test_a_named_value_is_followed_when_its_op_changes():
    def side(name, text, steps):
        return [Line(f"{name} = {text}", steps, 0, op=text.split()[0], name=name)]

    for name, partner in (("%double", 0), ("%5", None)):
        old, new = side(name, "mul nsw i32 %x, 2", (0,)), side(name, "shl i32 %x, 1", ())
        assert Pairing(old, new).new_rows == [partner]


def test_llvm_passes_are_judged_whatever_part_they_print(dump):
    assert passes(dump(made_ir.llvm_log())) == [
        ("VerifierPass", None, None),
        ("SROAPass", "scale", False),
        ("SROAPass", "zero", False),
        ("DCEPass", "scale", True),
        ("LICMPass", "scale", False),
        ("IndVarSimplifyPass", "scale", True),
        ("GVNPass", "scale", False),
        ("ReassociatePass", "scale", True),
        ("CGProfilePass", None, False),
        ("GlobalDCEPass", None, True),
        ("x86-isel", "scale", True),
    ]


def test_llvm_ops_have_operands_types_and_inlined_lines(dump):
    with opened(dump(TEXTS["llvm module"][1])) as trace:
        found = [x for x in nodes(trace, "captured") if x[0] in ("phi", "store", "fmul")]
        assert found == [
            ("phi", None, ["add"]),
            ("fmul", 4, ["load", "define"]),
            ("store", 4, ["fmul", "getelementptr"]),
            ("fmul", 1, ["define"]),
        ]
        lines = stages.listing(trace, 0, "captured")
        assert [x.type for x in lines if x.op in ("phi", "icmp", "load")] == ["i32", "float", "i1"]
        assert [len(x.targets) for x in lines if x.op in ("br", "phi")] == [1, 0, 2]


def test_a_stage_with_no_table_gets_inferred_lines(dump, run):
    path = dump(made_ir.llvm_log())
    with opened(path) as trace:
        assert nodes(trace, "SROAPass") == nodes(trace, "VerifierPass")
        assert all(x.is_inferred for x in stages.listing(trace, 0, "DCEPass") if x.steps)
        assert not any(x.is_inferred for x in stages.listing(trace, 0, "CGProfilePass"))
        assert list(runs.op_counts(trace, 0).values()) == [12, 12, 11, 11, 11, 11, 11, 3]
    assert fates(run, path, "scale.c:2") == [("SROAPass", ["mul"], "DCEPass")]
    assert fates(run, path, "half.h:1") == [("x86-isel", ["RET"], None)]
    text = run("why", path, "scale.c:2")
    assert "DCEPass removed the last of its work" in text and "inferred" in text


def test_diffs_ignore_renumbering_and_mark_the_changed_words(dump, run):
    with opened(path := dump(made_ir.llvm_log())) as trace:
        assert changes(trace, "SROAPass") == changes(trace, "LICMPass") == []
        assert changes(trace, "DCEPass") == [("-", "mul", [])]
        assert changes(trace, "IndVarSimplifyPass") == [("-", "add", []), ("+", "add", ["nsw"])]
        assert [x[:2] for x in changes(trace, "ReassociatePass")] == [("-", "fmul"), ("+", "fmul")]
    text = run("dump", path, "--stage", "GVNPass", "--diff", "VerifierPass")
    assert [row.split()[:4:3] for row in text.splitlines() if row[0] in "+-"] == [
        ["-", "mul"],
        ["-", "add"],
        ["+", "add"],
    ]
    assert "no stage before it" in run("dump", path, "--stage", "captured", "--diff", status=2)


def test_a_history_blames_the_loop_pass_that_made_the_change(dump):
    with opened(dump(made_ir.llvm_log())) as trace:
        assert story(trace, "GVNPass", "add")[:2] == [
            ("VerifierPass", history.FIRST, "add"),
            ("IndVarSimplifyPass", history.CHANGED, "add"),
        ]
        assert story(trace, "SROAPass", "mul")[-1] == ("DCEPass", history.REMOVED, "mul")
        assert story(trace, "x86-isel", "MULSSrr")[-1] == ("x86-isel", history.LOWERED, "MULSSrr")


def test_a_log_of_what_each_pass_was_given_blames_the_pass_before(dump):
    prints = made_ir.llvm_prints()
    given = zip(prints[1:4], prints, strict=False)
    text = "".join(f"; *** IR Dump Before {x} on {on} ***\n{ir}" for (x, on, _), (*_, ir) in given)
    text = text.replace(prints[1][2], prints[2][2]).removesuffix(prints[2][2]) + prints[1][2]
    text += f"; *** IR Dump Before GVNPass on scale ***\n{prints[3][2]}"
    assert passes(dump(text))[2:] == [("DCEPass", "scale", True), ("GVNPass", "scale", None)]


def test_print_changed_keeps_llvms_own_verdicts(dump):
    text = f"*** IR Dump At Start ***\n{made_ir.llvm_prints()[0][2]}"
    text += "*** IR Dump After SROAPass on scale omitted because no change ***\n"
    text += "*** IR Pass PassManager<Function> on scale ignored ***\n"
    text += f"*** IR Dump After DCEPass on scale ***\n{made_ir.llvm_function(False, 30)}"
    assert passes(dump(text)) == [("SROAPass", "scale", False), ("DCEPass", "scale", True)]


def test_two_pipelines_say_where_they_first_part(tmp_path, run):
    text = made_ir.llvm_log()
    write_files(tmp_path, {"a": text, "b": text.replace("add nsw", "add nuw"), "c": text})
    assert not run("diff", tmp_path / "a", tmp_path / "c")
    rows = json.loads(run("diff", tmp_path / "a", tmp_path / "b", "--json", status=1))
    first = next(x for x in rows["differences"] if x["section"] == "passes")
    assert first["subject"] == "scale, first in GVNPass" and "add nuw" in first["after"]


def test_mlir_sees_through_aliases_and_follows_locations(dump, run):
    path = dump(made_ir.mlir_log())
    assert passes(path) == [
        ("inline", None, None),
        ("canonicalize", "axpy", False),
        ("cse", "axpy", True),
        ("symbol-dce", None, False),
    ]
    with opened(path) as trace:
        assert nodes(trace, "inline") == nodes(trace, "canonicalize")
        assert nodes(trace, "cse")[2:6] == [
            ("arith.mulf", 2, ["func.func"]),
            ("scf.for", 5, ["arith.constant"]),
            ("affine.apply", 6, ["scf.for"]),
            ("memref.store", 8, ["arith.mulf", "func.func", "affine.apply"]),
        ]
        assert changes(trace, "canonicalize") == changes(trace, "symbol-dce") == []
        assert changes(trace, "cse")[-1] == ("+", "memref.store", ["%0"])
    assert fates(run, path, "axpy.mlir:4") == [("canonicalize", ["arith.mulf"], "cse")]
    assert fates(run, path, "axpy.mlir:3") == [("symbol-dce", ["arith.mulf"], None)]
    assert fates(run, path, "axpy.mlir:7") == [("symbol-dce", ["affine.apply"], None)]


def test_an_mlir_tree_is_read_in_the_order_of_its_passes(tmp_path, dump):
    names = ("9_inline", "func_axpy/9_0_canonicalize", "func_axpy/9_1_cse", "10_symbol-dce")
    sections = (made_ir.mlir_section(*each) for each in made_ir.mlir_prints())
    files = {f"tree/module/{x}.mlir": text for x, text in zip(names, sections, strict=True)}
    assert passes(write_files(tmp_path, files) / "tree") == passes(dump(made_ir.mlir_log()))


def test_an_unknown_dialect_in_generic_form_keeps_what_is_not_understood(dump, run):
    with opened(path := dump(made_ir.GENERIC_MLIR)) as trace:
        assert nodes(trace, "captured")[-1] == ("toy.return", 4, ["toy.split"])
        lines = stages.listing(trace, 0, "captured")
        branch = next(x for x in lines if x.op == "toy.branch")
        assert [x.name for x in lines if x.node in branch.targets] == ["^bb1"]
    assert run("dump", path, "--stage", "captured").endswith(made_ir.GENERIC_MLIR)


@pytest.mark.parametrize("excess", [0, 1])
def test_hlo_frames_lead_to_their_callers_however_parents_are_numbered(dump, run, excess):
    path = dump(made_ir.hlo(excess=excess))
    assert fates(run, path, "net.py:3") == [("hlo", ["exponential"], None)]
    assert fates(run, path, "net.py:9") == [("hlo", ["negate", "exponential"], None)]


def test_an_xla_folder_has_passes_fusions_reports_and_kernels(tmp_path, run):
    folder = write_files(tmp_path / "xla", made_ir.xla_folder())
    assert [x[2] for x in passes(folder)] == [False, True, True, False]
    assert fates(run, folder, "net.py:4") == [("pipeline-start", ["negate"], "dce")]
    assert "(fused into exp_fusion)" in run("why", folder, "net.py:3")
    with opened(folder) as trace:
        assert story(trace, "captured", "exponential")[-1] == ("fusion", "fused", "exponential")
        assert [trace.title(each) for each in trace.compiles] == ["jit_net", "exp_fusion"]
        assert stages.stages_of(trace, 0)[-1] == "buffer-assignment"
    (archive := tmp_path / "xla.tgz").write_bytes(tar(made_ir.xla_folder(), "w:gz"))
    assert passes(archive) == passes(folder)


def test_a_jaxpr_has_operands_after_its_parameters_and_nested_equations(dump):
    with opened(path := dump(made_ir.JAXPR)) as trace:
        assert nodes(trace, "captured")[1:5] == [
            ("sin", 2, ["lambda"]),
            ("cond", 3, ["lambda", "sin"]),
            ("lambda", None, []),
            ("neg", None, ["lambda"]),
        ]
    assert summary_of(path)["counts"]["operations"] == 3


def test_numba_callees_are_apart_and_lines_are_inferred_from_the_source(dump, run, tmp_path):
    path = dump(made_ir.numba_log())
    assert [x[1:] for x in passes(path) if x[1] == "decay.decay"] == [
        ("decay.decay", changed) for changed in (None, True, False)
    ]
    assert summary_of(path)["counts"]["graphs"] == 3
    assert fates(run, path, "decay.py:4") == []
    (tmp_path / "decay.py").write_text(made_ir.DECAY_PY)
    assert fates(run, path, "decay.py:4") == [("translate_bytecode", ["+"], "dead_branch_prune")]
    (tmp_path / "decay.py").write_text(
        made_ir.DECAY_PY.replace("    y = abs", "    x += 1; y = abs")
    )
    assert fates(run, path, "decay.py:4") == [], "an edited file does not fit the offsets"


def test_onnx_has_subgraphs_lines_and_fusions_but_no_weights(tmp_path, run):
    models = {"a.onnx": made_ir.onnx_model(), "b.onnx": gzip.compress(made_ir.onnx_model(True))}
    folder = write_files(tmp_path, models)
    kept, is_cut = without_weights(InputFile(folder / "a.onnx", folder / "a.onnx"))
    assert len(models["a.onnx"]) - len(kept) >= 4000 and not is_cut
    assert summary_of(folder / "a.onnx")["counts"]["operations"] == 5
    assert fates(run, folder / "a.onnx", "net.py:7") == [("a.onnx", ["Neg", "Exp"], None)]
    assert passes(folder) == [("b.onnx", "model", True)]
    with opened(folder) as trace:
        assert story(trace, "a.onnx", "Relu")[-1] == ("b.onnx", history.FUSED, "FusedMul")
        assert ("Exp", 7, ["Relu"]) in nodes(trace, "a.onnx")
    (folder / "a.onnx").write_bytes(models["a.onnx"][:-2000])
    assert not summary_of(folder / "a.onnx")["complete"]


def test_onnx_without_its_package_names_the_extra(dump, run, monkeypatch):
    path = dump(made_ir.onnx_model())
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert "the extra `onnx`" in run("summary", path, status=2)


@pytest.mark.parametrize(
    "names",
    [
        ("1_parse.txt", "2_fold.txt", "10_tidy.txt"),
        ("k.c.005t.parse", "k.c.020t.fold", "k.c.100t.tidy"),
        ("parse-1.ir", "fold-2.ir", "tidy-10.ir"),
    ],
)
def test_numbered_files_of_any_compiler_are_passes(tmp_path, names):
    first, second = "t1 = 2 + 3\nt2 = t1 * x\nemit t2\n", "t1 = 5 * x\nemit t1\n"
    files = dict(zip(names, (first, second, second), strict=True))
    folder = write_files(tmp_path, files | {"README": "notes\n", "3_blob.txt": b"\0\1\2"})
    assert summary_of(folder)["source"] == "text"
    assert [x[::2] for x in passes(folder)] == [("parse", None), ("fold", True), ("tidy", False)]
    with opened(folder) as trace:
        assert [x[0] for x in changes(trace, "fold")] == ["-", "-", "+"]


def test_a_triton_kernels_files_are_its_stages(tmp_path):
    files = {"k.ttir": made_ir.mlir_module(), "k.ttgir": made_ir.mlir_module(False)}
    files |= {"k.llir": TEXTS["llvm module"][1], "k.ptx": ".version 8.0\n"}
    assert summary_of(write_files(tmp_path, files))["stages"] == ["ttir", "ttgir", "llir", "ptx"]


@pytest.mark.parametrize("kind", TEXTS)
def test_however_it_is_saved_it_reads_the_same(dump, kind, monkeypatch):
    source, text = TEXTS[kind]
    expected = everything(dump(text))
    assert (expected[0]["source"], expected[0]["complete"]) == (source, True)
    monkeypatch.setattr(InputFile.raw_blocks, "__defaults__", (61, True))
    assert everything(dump(gzip.compress(text.replace("\n", "\r\n").encode("utf-16")))) == expected
    assert everything(dump(text.rstrip("\n"))) == expected


@pytest.mark.parametrize("kind", ["llvm log", "mlir log", "numba"])
def test_a_log_may_be_mixed_with_other_output(dump, kind):
    text, noise = TEXTS[kind][1], "\x1b[1mwarning:\x1b[0m unused variable 'spare'\n"
    expected, rows = passes(dump(text)), text.splitlines(keepends=True)
    mixed = "".join(noise + x if " IR Dump " in x or ": AFTER " in x else x for x in rows)
    path = dump("[1/9] Building the next object file\n" * 3000 + mixed + "done in 2 s\n")
    assert passes(path) == expected and summary_of(path)["complete"]
    assert summary_of(path)["unknown"][logs.OTHER_OUTPUT] == 3001 + len(expected)


@pytest.mark.parametrize("kind", TEXTS)
def test_a_cut_is_reported(dump, kind):
    text = TEXTS[kind][1]
    end = max(
        map(text.rfind, ("MULSSrr", "ret i32", "memref.store", "toy.br", "ROOT", "neg", "z = "))
    )
    assert not summary_of(dump(text[: end + 3]))["complete"]


def test_a_cut_removes_nothing(dump, run):
    text = made_ir.llvm_log()
    path = dump(text[: text.index("fmul", text.index("After DCEPass"))])
    assert passes(path)[-1] == ("DCEPass", "scale", None)
    assert fates(run, path, "half.h:1") == [("SROAPass", ["fmul"], None)]


def test_a_log_can_be_standard_input():
    command = [sys.executable, "-m", "pijit_inspector", "why", "-", "scale.c:2"]
    done = subprocess.run(command, input=made_ir.llvm_log(), text=True, capture_output=True)
    assert "DCEPass removed" in done.stdout


def test_input_past_a_limit_is_refused(dump, monkeypatch):
    with pytest.raises(TraceError, match="nested past the limit of 2,000"):
        summary_of(dump(made_ir.GENERIC_MLIR.replace("    <<", " " * 2001 + "<<")))
    monkeypatch.setattr(logs, "MAX_PRINT_CHARACTERS", 10)
    with pytest.raises(TraceError, match="what one pass printed is larger than the limit"):
        summary_of(dump(made_ir.mlir_section(*made_ir.mlir_prints()[0])))


def test_source_is_read_only_beside_the_dump_or_where_the_user_says(tmp_path, run):
    secret = tmp_path / "private" / "scale.c"
    text = made_ir.llvm_log().replace('filename: "scale.c"', f'filename: "{secret}"')
    write_files(tmp_path, {"out/log": text, "private/scale.c": made_ir.SCALE_C})
    log, quote = tmp_path / "out" / "log", "int spare = n * 3;"
    assert quote not in run("why", log, "scale.c:2")
    (tmp_path / "out" / "scale.c").symlink_to(secret)
    assert quote not in run("why", log, "scale.c:2")
    assert quote not in run("why", log, "scale.c:2", "--source", tmp_path / "out")
    assert quote in run("why", log, "scale.c:2", "--source", secret.parent)
    assert quote in run("why", log.rename(secret.with_name("log")), "scale.c:2")
    assert "no such folder" in run("why", log, "scale.c:2", "--source", "nowhere", status=2)


def test_a_file_beside_the_dump_that_is_no_source_is_never_read(dump, run):
    path = dump(
        made_ir.llvm_log().replace('"scale.c"', '"tokens.txt"'), **{"tokens.txt": "a\nkey\n"}
    )
    assert "key" not in run("why", path, "tokens.txt:2")


def _mutated(rng, data):
    words = [b"\n", b"\n}\n", b"{", b")", b'"', b"%4", b"!9", b" loc(", b" = ", b"9" * 30, b"\xff"]
    for _ in range(rng.randint(1, 5)):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        piece = rng.choice([b"", rng.choice(words), data[other : other + rng.randrange(200)]])
        data = data[:at] + piece + data[at + rng.choice([0, 1, 5, 60]) :]
    return data


@pytest.mark.parametrize("kind", [*TEXTS, "onnx"])
@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 30), marks=pytest.mark.slow)])
def test_a_mutated_dump_is_read_or_refused(dump, kind, seeds):
    data = TEXTS[kind][1].encode() if kind in TEXTS else made_ir.onnx_model(weights=20)
    for seed in seeds:
        path = dump(_mutated(random.Random(seed), data))
        try:
            assert everything(path) and histories(path)
        except TraceError as refusal:
            assert "the trace is damaged" not in str(refusal)
