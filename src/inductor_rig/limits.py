"""The limit of each input. The command reference lists them, with these docstrings."""

from inductor_rig.files import MIB

# Sizes, in bytes.
SETTINGS_FILE = MIB
"""A plans file, a stack file, Tritonbench's skip list, a list of models, a pip.conf or a uv.toml."""
SKIP_LIST = 16 * MIB
"""A skip list of unit tests."""
REQUIREMENTS = MIB
"""A requirements file, together with those that it includes."""
PYTHON_FILE = 2 * MIB
"""A suite, operator or backend file, whose syntax tree takes hundreds of times as much memory."""
PATCH = 64 * MIB
"""A patch file."""
REPRODUCER = 16 * MIB
"""A reproducer that is given to `bisect`."""
CSV = 128 * MIB
"""A CSV of results, a baseline's table, or its log of acceptances."""
FINDING = 16 * MIB
"""A finding.json."""
JSON = 512 * MIB
"""A run.json, a verdict.json, a search.json, a data.js, or the JSON of pytest-benchmark."""
JOURNAL = 2048 * MIB
"""A run's results.jsonl."""
JOURNAL_LINE = 64 * MIB
"""One line of a results.jsonl."""
ARCHIVED_TEXT = JSON
"""Any other text file of a run that is put into an archive."""
BUNDLE = 64 * 1024 * MIB
"""A bundle, packed or unpacked."""
BUNDLED_FOLDER = 512 * MIB
"""A folder of the project that a bundle carries only because its jobs may read it."""
PULL_REQUEST_BODY = MIB // 4
"""A pull request's body."""
GITHUB_EVENT = 32 * MIB
"""GitHub's event file."""
CLUSTER_FOLDER = 512 * MIB
"""A folder of your own files that is sent to a cluster."""

# Counts.
NESTING = 32
"""Levels of tables and lists in TOML and YAML, and of `extends`."""
REQUIREMENTS_FILES = 100
"""Requirements files that include each other."""
JOBS = 250_000
"""Jobs in one run, over all its stacks and shards."""
CSV_LINES = 4 * JOBS
"""Lines of a CSV. A baseline's table also has comments, and the rows of jobs that have vanished."""
FOLDER_ENTRIES = 100_000
"""Files in a folder tree of results, not counting those inside our runs; and runs in a history's folder."""
STACKS_IN_MATRIX = 256
"""Stacks in one matrix."""
VERSIONS = 1000
"""Builds on an index between the two ends of a search."""
PROGRAMS = 50_000
"""Random programs in one run."""
