"""inductor-rig's tasks, and the team's own."""

from pathlib import Path
from typing import Annotated

from inductor_rig.extend import InputError, call, invoke_tasks


def signoff(
    run: Annotated[Path, "The night to judge."],
    models: Annotated[list[str] | None, "A model that the night must have checked."] = None,
) -> int:
    """Say whether a night is good enough to release."""
    night = call("gate", "--run", run, "--json", check=False)
    checked = {model for config in night.json["configs"] for model in config["models"]}
    if absent := sorted(set(models or ()) - checked):
        raise InputError(f"{run} has no job for {', '.join(absent)}.", "Give a night that has.")
    for check in night.json["checks"]:
        if check["exit_code"]:
            print(check["message"])
    print(f"Verdict on {len(checked)} of our models: {night.json['verdict']}")
    return night.exit_code


namespace = invoke_tasks(signoff)
