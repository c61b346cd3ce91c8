"""`python -m cushim` is the `cushim` command."""

import sys

from cushim.cli import main

sys.exit(main())
