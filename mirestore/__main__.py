"""`python -m mirestore` is the `mirestore` command."""

import sys

from mirestore.cli import main

sys.exit(main())
