import pytest

from inductor_rig.results.formats.config_names import config_comment, config_in_comments, config_in_name
from inductor_rig.results.records import Config


@pytest.mark.parametrize(
    ("stem", "expected"),
    [
        (
            "inductor_huggingface_amp_bf16_inference_xpu_accuracy",
            "huggingface,amp_bf16,inference,xpu,accuracy,",
        ),
        (
            "2023-03-21_inductor_timm_models_amp_training_cuda_performance",
            "timm_models,amp,training,cuda,performance,",
        ),
        (
            "inductor_no_cudagraphs_torchbench_bfloat16_inference_rocm_accuracy",
            "torchbench,bfloat16,inference,rocm,accuracy,no_cudagraphs",
        ),
        (
            "inductor_huggingface_float16_training_cuda_accuracy_shard1 (2)",
            "huggingface,float16,training,cuda,accuracy,",
        ),
        ("INDUCTOR_HUGGINGFACE_FLOAT32_TRAINING_CPU_ACCURACY", "huggingface,float32,training,cpu,accuracy,"),
        (
            "aot_eager_torchbench_float32_training_cuda_accuracy",
            "torchbench,float32,training,cuda,accuracy,aot_eager",
        ),
        (
            "inductor_dynamic_cpu_models_float32_inference_cuda_accuracy",
            "cpu_models,float32,inference,cuda,accuracy,dynamic",
        ),
        ("inductor_huggingface_dynamic_training.3183e535", "huggingface,,training,,,dynamic"),
        ("dynamic_inductor_timm_training", "timm_models,,training,,,dynamic"),
        ("aot_inductor_huggingface_inference", "huggingface,,inference,,,aot_inductor"),
        ("old_huggingface", "huggingface,,,,,"),
        ("results", ",,,,,"),
    ],
)
def test_names(stem, expected):
    assert ",".join(config_in_name(stem).series) == expected


def test_a_comment_keeps_any_configuration():
    config = Config("", "my suite/ü", "float32", "", "cpu", "accuracy", "a=b,c")
    assert config_in_comments(["# other", config_comment(config)]) == config


@pytest.mark.parametrize("variant", ["prefill", "max_autotune_decode", "env_0a1b2c_decode"])
def test_the_phase_of_a_timed_llm_is_part_of_the_variant(variant):
    config = Config("", "llm", "bfloat16", "inference", "cuda", "performance", variant)
    assert config_in_name(config.stem) == config
