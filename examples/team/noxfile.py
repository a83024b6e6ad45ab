"""inductor-rig's sessions, and the team's own."""

from pathlib import Path
from typing import Annotated

from inductor_rig.extend import call, nox_sessions


def night(
    out: Annotated[Path, "The folder for the run."],
    plan: Annotated[str, "A plan in plans.toml."] = "team",
) -> None:
    """Check the team's models on the CPU."""
    # A red run ends the session here, with exit code 4.
    call("accuracy", "--plan", plan, "--gpus", "none", "--out", out)
    print(f"Ready to sign off: invoke signoff --run {out}")


nox_sessions(night)
