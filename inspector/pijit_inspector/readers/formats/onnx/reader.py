"""Makes a compile of each model. Models with the same inputs and outputs are stages of one."""

import importlib.util
from typing import Any

from pijit_inspector.readers.building import Dump
from pijit_inspector.readers.formats.onnx import MODEL, listing
from pijit_inspector.readers.formats.onnx.weights import without_weights
from pijit_inspector.readers.io.files import InputFile, Unreadable
from pijit_inspector.readers.kinds import Found
from pijit_inspector.readers.naming import numbers_in, plain_name
from pijit_inspector.readers.ssa.pipeline import PassRun, Pipeline
from pijit_inspector.readers.ssa.syntax import Printed

_AS_STAGES = "Models with the same inputs and outputs are stages, in the order of their names."


def _model(dump: Dump, file: InputFile) -> Any:
    import onnx
    from google.protobuf.message import DecodeError

    data, is_cut = without_weights(file)
    try:
        model = onnx.load_model_from_string(data)
    except DecodeError as error:
        raise Unreadable(f"it starts like an ONNX model, but is damaged: {error}") from None
    if not model.HasField("graph"):
        raise Unreadable("it is cut off before its graph" if is_cut else "it has no graph")
    dump.cut(file, "it is cut off" if is_cut or not model.opset_import else "")
    return model


def read(dump: Dump, found: Found) -> None:
    if importlib.util.find_spec("onnx") is None:
        raise Unreadable("an ONNX model needs the extra `onnx` of pijit, or: pip install onnx")
    pipelines: dict[object, Pipeline] = {}
    for file in sorted(found[MODEL], key=lambda x: (numbers_in(x.name.name), plain_name(x).stem)):
        with dump.reading(file):
            model = _model(dump, file)
            weights = {each.name for each in model.graph.initializer}
            ends = (
                x.name for x in (*model.graph.input, *model.graph.output) if x.name not in weights
            )
            printed = Printed({"model": "\n".join(listing.rows(model))})
            run = PassRun(plain_name(file).name, str(file.name))
            if (key := (file.name.parent, *ends)) in pipelines:
                pipelines[key].after(run, listing.ONNX, printed)
                dump.notes.append(_AS_STAGES)
            else:
                pipelines[key] = Pipeline(dump, str(file.name))
                pipelines[key].show(run, listing.ONNX, printed)
    for each in pipelines.values():
        each.finish()
    if not any(dump.paths):
        dump.notes.append("It has no source lines. torch.onnx.export writes them with dynamo=True.")
