"""The options with which a running task explains its own failures."""

from inductor_rig.cli.commands import Group, Option, positive_number

DEFAULT_LIMIT = 600.0

EXPLAIN_OPTIONS = (
    Option(
        "explain",
        "Explain the new failures at once, as the explain task does.",
        switch=True,
        group=Group.OUTPUT,
    ),
    Option(
        "explain_limit",
        f"Seconds that --explain may take. Default: {DEFAULT_LIMIT:g}.",
        positive_number,
        group=Group.OUTPUT,
    ),
)
