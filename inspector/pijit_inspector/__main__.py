"""``python -m pijit_inspector`` is ``pijit-inspect``."""

import sys

from pijit_inspector.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
