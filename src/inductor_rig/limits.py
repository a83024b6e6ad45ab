"""The limit of each input. docs/limits.md lists them for users."""

from inductor_rig.files import MIB

# Sizes, in bytes.
SETTINGS_FILE = MIB
"""A plans file, a stack file, a skip list, a list of models or a pip.conf."""
SKIP_LIST = 16 * MIB
"""Of unit tests."""
REQUIREMENTS = MIB
"""A requirements file, together with those that it includes."""
PYTHON_FILE = 2 * MIB
"""A suite, operator or backend file. Its syntax tree takes hundreds of times as much memory."""
PATCH = 64 * MIB
REPRODUCER = 16 * MIB
CSV = 128 * MIB
"""Also a baseline's log of acceptances. Both may name each of `JOBS`."""
FINDING = 16 * MIB
JSON = 512 * MIB
"""A run.json, a verdict.json, a search.json, a data.js, or the JSON of pytest-benchmark."""
JOURNAL = 2048 * MIB
JOURNAL_LINE = 64 * MIB
ARCHIVED_TEXT = JSON
"""Any other text file of a run that is put into an archive."""
BUNDLE = 64 * 1024 * MIB
"""Packed or unpacked."""
BUNDLED_FOLDER = 512 * MIB
"""A folder of the project that a bundle carries only because its jobs may read it."""
PULL_REQUEST_BODY = MIB // 4
GITHUB_EVENT = 32 * MIB

# Counts.
NESTING = 32
"""Levels of tables and lists in TOML and YAML, and of `extends`."""
REQUIREMENTS_FILES = 100
JOBS = 250_000
"""In one run, over all its stacks and shards."""
CSV_LINES = 4 * JOBS
"""A baseline's table also has comments, and the rows of jobs that have vanished."""
FOLDER_ENTRIES = 100_000
"""Files in a folder tree of results, not counting those inside our runs; and runs in a history's folder."""
STACKS_IN_MATRIX = 256
VERSIONS = 1000
"""Builds on an index between the two ends of a search."""
PROGRAMS = 50_000
"""Random programs in one run."""
