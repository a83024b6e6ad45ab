"""A stand-in Triton that builds at once, and stacks that are made of it."""

from inductor_rig.stacks.provision import provide
from support.packages import evaluate, project

INIT = "triton/__init__.py"


def triton_project(text="__version__ = 'source'\n", **options):
    return project("triton", "3.5.0", {INIT: text}, **options)


def triton_from(repo, more=""):
    return f'[components.triton]\nrepo = "{repo}"\n{more}\n'


def built(stack, module="triton", expression="__version__"):
    with provide(stack, print) as environment:
        return evaluate(environment, module, expression)
