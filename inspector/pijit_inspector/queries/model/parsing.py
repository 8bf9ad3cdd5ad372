"""Has a stage that is stored as text parsed, with its lines linked to the compile's locations."""

from pijit.trace.events import Line
from pijit_inspector.queries.model import texts
from pijit_inspector.queries.model.locations import locations_of
from pijit_inspector.queries.store.notations import Place, TextListing
from pijit_inspector.queries.store.trace import Trace, remembered


@remembered
def _location_numbers(trace: Trace, compile: int) -> dict[Place, int]:
    locations = locations_of(trace, compile)
    return {
        (trace.files[file].path, line): location
        for file, line in locations.lines
        for location in locations.on((file, line))
    }


@remembered
def parsed(trace: Trace, compile: int, place: int) -> list[Line]:
    """Have its notation parse the stage at that place in the compile."""
    stage, kernels = texts.stored_stages(trace, compile)[place], {}
    if stage.data:
        data = trace.reader.blob(stage.data, dict[str, dict[str, tuple[int, ...]]])
        kernels = data.get("kernels", {})
    listing = TextListing(
        trace.reader.blob(stage.listing, str),
        place * texts.NODES_PER_STAGE,
        _location_numbers(trace, compile),
        kernels,
        texts.resolver(trace, stage.notation, stage.table),
    )
    return trace.notation(stage.notation).lines(listing)
