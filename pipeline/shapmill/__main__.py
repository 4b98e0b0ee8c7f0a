import sys

from shapmill.cli.main import main

sys.exit(main())
