"""The example GPT-2, with small random weights, and what its trace tells."""

import runpy
import types
from pathlib import Path

import numpy as np
import pytest

import pijit
from pijit_inspector.queries.model import measured, stages
from pijit_inspector.readers.opening import opened

EXAMPLE = Path(__file__).parents[3] / "examples/gpt2.py"
gpt2 = types.SimpleNamespace(**runpy.run_path(str(EXAMPLE)))
WIDTH, WORDS, PROMPT = 128, 50, [3, 1, 4, 1, 5]


def small_model():
    rng = np.random.default_rng(0)
    layers = {"ln_1": (), "attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "ln_2": ()}
    layers |= {"mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
    layers = {f"h.{n}.{name}": sizes for n in range(2) for name, sizes in layers.items()}
    shapes = {"wte.weight": (WORDS, WIDTH), "wpe.weight": (80, WIDTH)}
    for name, sizes in (layers | {"ln_f": ()}).items():
        shape = tuple(WIDTH * size for size in sizes or (1,))
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    weights = {
        name: rng.normal(0, 0.01 if "bias" in name else 1, shape).astype("f4")
        for name, shape in shapes.items()
    }
    return gpt2.assemble(weights, {"n_layer": 2, "n_head": 4, "layer_norm_epsilon": 1e-5})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path, model = tmp_path_factory.mktemp("gpt2") / "run.pijit", small_model()
    jitted = pijit.jit(gpt2.forward, fullgraph=True)
    with pijit.record(path):
        tokens = list(gpt2.generate(model, PROMPT, 64, jitted))
    with opened(str(path)) as trace:
        yield model, tokens, jitted.stats, trace


@pytest.mark.slow
def test_the_tokens_are_plain_numpys_after_two_compiles(run):
    model, tokens, stats, _ = run
    assert tokens == list(gpt2.generate(model, PROMPT, 64))
    assert len(set(tokens)) > 5
    assert (stats.calls, stats.compiles, stats.host_ops, stats.fallbacks) == (64, 2, 0, 0)


def test_the_cache_changes_no_token(run):
    model, tokens, *_ = run
    for count in (1, 20):
        assert next(gpt2.generate(model, PROMPT + tokens[:count], 1)) == tokens[count]


def test_weights_go_by_their_names(run):
    trace = run[-1]
    text = "\n".join(line.text for line in stages.listing(trace, 0, "captured"))
    assert "name='model.blocks[1].mlp_in.weight'" in text and "name='caches[0].keys'" in text


def test_a_product_is_charged_for_its_kernel_and_not_the_ops_fused_into_it(run):
    trace = run[-1]
    record = measured.latest(trace, 1)
    record.spent[:] = [1000 * ("reduce_sum" in k.ops and "mul" in k.ops) for k in record.kernels]
    lines = EXAMPLE.read_text().splitlines()
    shares = {lines[x.line - 1].strip(): x.share for x in measured.by_line(trace, record.id)}
    scaling = "return centred / np.sqrt(variance + epsilon) * layer.weight + layer.bias"
    assert shares["return x @ layer.weight + layer.bias"] > 3 * shares[scaling] > 0
