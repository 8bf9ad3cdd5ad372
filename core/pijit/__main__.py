"""``python -m pijit SCRIPT``: runs an unedited script, and compiles what pays."""

import sys

from pijit.auto.script import main

if __name__ == "__main__":
    main(sys.argv[1:])
