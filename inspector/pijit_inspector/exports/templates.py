"""The HTML templates beside this module. They escape every value."""

from pathlib import Path

import jinja2

from pijit_inspector.queries.store.wording import printable

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    finalize=lambda value: printable(str(value).expandtabs(4)),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
