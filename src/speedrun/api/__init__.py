"""The public calls. Each command is one of these. Slow imports wait until a call needs them."""

import os

# By default OpenMP's idle threads spin so long that, on a busy computer, they starve the working
# one: an update then takes seconds. It reads this when torch is imported.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")
