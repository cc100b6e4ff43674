import sys

from peaslab.cli import main

sys.exit(main())
