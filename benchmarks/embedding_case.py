"""Times `Embedder` on a model file: MODEL BATCH_SIZES PATH..."""

import json
import sys
import time

from benchmarks.timing import images_per_second

began = time.perf_counter()
from mindreid.embedding import open_embedder  # noqa: E402

model, sizes, *paths = sys.argv[1:]
embedder, counts = open_embedder(model), json.loads(sizes)
embedder(paths[: counts[0]], "visible")
figures = {"first": time.perf_counter() - began}
for count in counts:
    figures[str(count)] = images_per_second(lambda some: embedder(some, "visible"), paths[:count])
print(json.dumps(figures))
