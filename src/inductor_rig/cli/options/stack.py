"""The options that choose a stack and a machine, which several groups of tasks share."""

from inductor_rig.cli.commands import Option

STACK = Option("stack", "A name in envs/, or a stack file. Default: the run's or plan's, else the devices'.")
SET = Option("set", "Override a field of the stack, as in triton.commit=REF. Repeatable.", repeatable=True)
PYTHON = Option("python", "Use this existing interpreter, untouched, instead of building a stack.")
GPUS = Option("gpus", "0-3, 0,2, all or none, counted within any inherited mask. Default: all.")
