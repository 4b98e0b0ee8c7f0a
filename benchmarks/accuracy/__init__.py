"""The modules here import each other as scripts do, and the benchmarks above import them too."""

import sys

sys.path.extend(__path__)
