import numpy as np
import pytest
from llvmlite import binding

import pijit
from kernels import WORKLOADS
from loops import PROGRAMS
from pijit.native.kernels import library
from pijit.native.llvm import background, compiler, disk_cache


def loaded_sections(image):
    sections = binding.ObjectFileRef.from_data(image).sections()
    return {
        x.name(): x.data() for x in sections if (x.name() or b"").startswith((b".text", b".ro"))
    }


@pytest.mark.parametrize("program", [WORKLOADS["softmax"], PROGRAMS["cholesky"]])
def test_a_recording_generates_code_once_and_runs_the_same_code(program, tmp_path, monkeypatch):
    function, make_args = program
    generated, images, store = [], [], disk_cache.store
    with pijit.record(tmp_path / "first.pijit"):  # The runtime's libraries are not to be counted.
        pijit.jit(lambda x: -x)(np.ones(2))

    def generate(module, *rest):
        generated.extend(each.name for each in module.functions if each.name == "control")
        return background.Generation(module, *rest)

    monkeypatch.setattr(compiler, "Generation", generate)
    monkeypatch.setattr(library, "_LINES_OF_A_MODULE", 1 << 30)  # As when they are listed.
    for name in ("emit_object", "emit_assembly"):
        original = getattr(binding.TargetMachine, name)

        def emit(machine, module, method=original):
            generated.extend(each.name for each in module.functions if each.name == "control")
            return method(machine, module)

        monkeypatch.setattr(binding.TargetMachine, name, emit)
    monkeypatch.setattr(disk_cache, "store", lambda *pair: (images.append(pair[1]), store(*pair)))

    def run(cache):
        monkeypatch.setenv("PIJIT_CACHE_DIR", str(tmp_path / cache))
        monkeypatch.setattr(library, "_compiled", {})  # Other graphs may have the same kernels.
        generated.clear()
        pijit.jit(function)(*make_args("small", np.random.default_rng(0)))
        return len(generated)

    assert run("plain") == 1
    plain = [loaded_sections(each) for each in images]
    with pijit.record(tmp_path / "run.pijit"):
        assert run("recorded") == (1 if compiler._ASSEMBLES.match(compiler._host()[0]) else 2)
        assert run("recorded") == 0
    recorded = [loaded_sections(each) for each in images[len(plain) :] if b"\0" in each]
    assert sorted(map(repr, recorded)) == sorted(map(repr, plain))
