"""python -m portmem.snapshot is the portmem-snapshot command."""

import sys

from portmem.snapshot._command import main

sys.exit(main())
