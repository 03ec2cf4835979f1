import sys

from mindreid.cli import main

sys.exit(main())
