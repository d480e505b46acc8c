import sys

from kgvsf.cli import main

sys.exit(main())
