"""Whether a max-autotune job has run a template, with stand-ins for the choices that only a GPU offers."""

import pytest

from inductor_rig.worker import templates
from inductor_rig.worker.report import Failure, JobReport


class TritonTemplateCaller:
    pass


class ExternKernelCaller:
    pass


def test_flex_attentions_template_does_not_stand_for_a_matrix_products(monkeypatch):
    wrappers = []
    monkeypatch.setattr(templates, "patch", lambda _, wrapper: wrappers.append(wrapper) or True)
    choice = templates.TemplateChoice(JobReport())

    def offer(name, *choices):
        return wrappers[0](lambda _, name, left, nodes: left, None, name, list(choices), [])

    offer("flex_attention", TritonTemplateCaller())
    offer("mm", ExternKernelCaller())
    with pytest.raises(Failure, match="no Triton template"):
        choice.require_one()

    template = TritonTemplateCaller()
    assert offer("addmm", ExternKernelCaller(), template) == [template]
    choice.require_one()
