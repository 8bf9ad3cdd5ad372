"""Any folder of numbered text files, one for each pass of any compiler."""

from pijit_inspector.readers.kinds import DumpFormat
from pijit_inspector.readers.naming import stage_files

FORMAT = DumpFormat(
    "text",
    "folder of passes",
    (),
    rank=99,
    notations={"text": "reader:NOTATION"},
    companions=stage_files,
)
