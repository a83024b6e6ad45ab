"""The options that choose a stack and a machine, which several groups of tasks share."""

from inductor_rig.cli.commands import Group, Option, grouped

STACK, SET, PYTHON = grouped(
    Group.STACK,
    Option(
        "stack",
        "A name in envs/, or a stack file. Default: the run's or plan's, else one for the devices found.",
    ),
    Option("set", "Override a field of the stack, as in triton.commit=REF.", repeatable=True),
    Option("python", "Use this existing interpreter, untouched, instead of building a stack."),
)
GPUS = Option(
    "gpus",
    "The GPUs to use: 0-3, 0,2, all or none, numbered among the visible ones. Default: all.",
    group=Group.MACHINE,
)
