"""``python -m graphkd_d2`` is the ``graphkd`` command."""

import sys

from graphkd_d2.cli import main

sys.exit(main())
