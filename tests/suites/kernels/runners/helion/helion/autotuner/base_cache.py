import os
from pathlib import Path


class AutotuneCacheBase:
    def __init__(self, key):
        self.path = Path(os.environ["HELION_CACHE_DIR"], key)

    def get(self):
        return self.path.read_text() if self.path.exists() else None

    def autotune(self, *, skip_cache=False):
        if skip_cache or self.get() is None:
            print("tuning", self.path.name)
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_text("config")
        return self.get()
