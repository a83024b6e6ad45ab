"""Every private name of torch that we use. Code reaches them only through this table.

Verifying a stack tries them all, and names those that have moved. The scripts that `explain` writes cannot
import this module, so they spell out their names, which are listed here all the same.
"""

from __future__ import annotations

from functools import partial

from .private_name import PrivateName

_DYNAMO = "torch._dynamo"
_INDUCTOR = "torch._inductor"
_CONFIG = f"{_INDUCTOR}.config"
_SCHEDULER = f"{_INDUCTOR}.scheduler"
_WRAPPER = f"{_INDUCTOR}.codegen.wrapper"
_TIMERS = f"{_INDUCTOR}.runtime.benchmarking"
_AUTOTUNER = f"{_INDUCTOR}.runtime.triton_heuristics:CachingAutotuner"
_AUTOGRAD_CONFIG = "torch._functorch.config"

_compiling = partial(PrivateName, "compiling")
DYNAMO_RESET = _compiling(f"{_DYNAMO}:reset")
DYNAMO_COUNTERS = _compiling(f"{_DYNAMO}.utils:counters")
LIST_BACKENDS = _compiling(f"{_DYNAMO}:list_backends")
LOOKUP_BACKEND = _compiling(f"{_DYNAMO}.backends.registry:lookup_backend")
MARK_DYNAMIC = _compiling(f"{_DYNAMO}:maybe_mark_dynamic", formerly=(f"{_DYNAMO}:mark_dynamic",))
CACHE_SIZE_LIMIT = _compiling(f"{_DYNAMO}.config:cache_size_limit")
SUPPRESS_ERRORS = _compiling(f"{_DYNAMO}.config:suppress_errors")
COMPILE_THREADS = _compiling(f"{_CONFIG}:compile_threads")
CPP_WRAPPER = _compiling(f"{_CONFIG}:cpp_wrapper")
CUDAGRAPHS = _compiling(f"{_CONFIG}:triton.cudagraphs")
DETERMINISTIC = _compiling(f"{_CONFIG}:deterministic", since=(2, 10))
FALLBACK_RANDOM = _compiling(f"{_CONFIG}:fallback_random")
FREEZING = _compiling(f"{_CONFIG}:freezing")
MAX_AUTOTUNE = _compiling(f"{_CONFIG}:max_autotune")
WARM_COMPILE_POOL = _compiling(f"{_INDUCTOR}.async_compile:maybe_warm_pool", since=(2, 9))
PYTREE = _compiling("torch.utils._pytree")
# Importing it takes seconds and packages that torch does not require, so verifying a stack leaves it out.
OPERATOR_SAMPLES = PrivateName(
    "OpInfo", "torch.testing._internal.common_methods_invocations:op_db", since=None
)
TENSOR = _compiling("torch:Tensor", attributes="_backward_hooks _base _post_accumulate_grad_hooks _version")
MODULE = _compiling("torch.nn:Module", attributes="_apply _buffers _modules _parameters")
BATCH_NORM = _compiling("torch.nn.modules.batchnorm:_BatchNorm")
DROPOUT = _compiling("torch.nn.modules.dropout:_DropoutNd")

AUDIT = "the kernel audit"
_audit = partial(PrivateName, AUDIT)
RUN_NODE = _audit(f"{_INDUCTOR}.graph:GraphLowering.run_node")
CODEGEN = _audit(f"{_INDUCTOR}.graph:GraphLowering.codegen")
COPY_INPUT = _audit(f"{_INDUCTOR}.ir:ExternKernel.copy_input")
MARK_RUN = _audit(f"{_SCHEDULER}:BaseSchedulerNode.mark_run")
FREE_BUFFERS = _audit(f"{_SCHEDULER}:Scheduler.free_buffers")
DEFINE_KERNEL = _audit(f"{_WRAPPER}:PythonWrapperCodegen.define_kernel")
CUDAGRAPHIFY = _audit(f"{_INDUCTOR}.cudagraph_trees:cudagraphify_impl")
CUDAGRAPH_MANAGER = _audit(f"{_INDUCTOR}.cudagraph_trees:get_manager")
IS_STATIC_GRADIENT = _audit(f"{_DYNAMO}.variables.optimizer:_is_static_for_cudagraphs")
ALIGN_INPUTS = _audit(f"{_INDUCTOR}.utils:align_inputs_from_check_idxs")
CURRENT_LOWERING = _audit(f"{_INDUCTOR}.virtualized:V.graph")
FX_WRAPPER = _audit(f"{_CONFIG}:fx_wrapper", since=(2, 9))
GENERATED_KERNEL_COUNT = _audit(f"{_INDUCTOR}.metrics:generated_kernel_count")
COMPILED_GRAPH = _audit(f"{_INDUCTOR}.output_code:CompiledFxGraph", attributes="cache_key source_code")
COMPILED_GRAPH_CALL = _audit(f"{_INDUCTOR}.output_code:CompiledFxGraph.__call__")
LOADED_MODULES = _audit(f"{_INDUCTOR}.codecache:PyCodeCache.modules")
GRAPH_LOWERING = _audit(
    f"{_INDUCTOR}.graph:GraphLowering",
    attributes="buffers constants cpp_wrapper inplaced_to_remove is_backward module removed_buffers "
    "scheduler try_get_buffer wrapper_code",
)
SUBGRAPH_LOWERING = _audit(f"{_INDUCTOR}.graph:SubgraphLowering")
SCHEDULER = _audit(f"{_SCHEDULER}:Scheduler", attributes="mutation_real_name name_to_fused_node")
SCHEDULER_NODE = _audit(
    f"{_SCHEDULER}:BaseSchedulerNode",
    attributes="get_buffer_names get_name get_nodes get_outputs is_extern is_template node read_writes",
)
SCHEDULER_BUFFER = _audit(f"{_SCHEDULER}:SchedulerBuffer", attributes="get_name users")
NOP_NODE = _audit(f"{_SCHEDULER}:NopKernelSchedulerNode")
MIXED_REDUCTIONS = _audit(f"{_SCHEDULER}:FusedMixOrderReductions", since=(2, 10))
WEAK_DEPENDENCY = _audit(f"{_INDUCTOR}.dependencies:WeakDep")
PYTHON_WRAPPER = _audit(f"{_WRAPPER}:PythonWrapperCodegen", attributes="allocated lines writeline")
KERNEL_CALL_LINE = _audit(f"{_WRAPPER}:KernelCallLine", attributes="kernel_name")
TENSOR_BOX = _audit(f"{_INDUCTOR}.ir:TensorBox", attributes="data")
STORAGE_BOX = _audit(f"{_INDUCTOR}.ir:StorageBox", attributes="data")
LOOPS = _audit(f"{_INDUCTOR}.ir:Loops")
BUFFER = _audit(f"{_INDUCTOR}.ir:Buffer", attributes="get_mutation_names get_name name")
COMPUTED_BUFFER = _audit(f"{_INDUCTOR}.ir:ComputedBuffer", attributes="data")
CPP_TEMPLATE_BUFFER = _audit(f"{_INDUCTOR}.ir:CppTemplateBuffer")
OP_OVERLOAD = _audit("torch._ops:OpOverload", attributes="_schema")
OP_OVERLOAD_PACKET = _audit("torch._ops:OpOverloadPacket")
OPERATOR = _audit("torch._ops:OperatorBase")
PATTERN_LOWERING_MARK = "_inductor_lowering_function"
"""An attribute of the functions that Inductor's pattern matcher puts into a graph."""

_caches = partial(PrivateName, "keeping compile caches apart")
GRAPH_CACHE = _caches(f"{_CONFIG}:fx_graph_cache")
REMOTE_GRAPH_CACHE = _caches(f"{_CONFIG}:fx_graph_remote_cache")
GRAPH_CACHE_FOLDER = _caches(f"{_INDUCTOR}.codecache:FxGraphCache._get_tmp_dir")
AUTOGRAD_CACHE = _caches(f"{_AUTOGRAD_CONFIG}:enable_autograd_cache")
REMOTE_AUTOGRAD_CACHE = _caches(f"{_AUTOGRAD_CONFIG}:enable_remote_autograd_cache")
AUTOGRAD_CACHE_FOLDER = _caches("torch._functorch._aot_autograd.autograd_cache:AOTAutogradCache._get_tmp_dir")
KERNEL_PATH = _caches(f"{_INDUCTOR}.codecache:get_path")
KERNEL_PATH_IN_COMMENT = _caches(f"{_INDUCTOR}.codegen.triton:get_path")

_locks = partial(PrivateName, "sharing a GPU")
COMPILE_FRAME = _locks(f"{_DYNAMO}.convert_frame:_compile")
COMPILE_GRAPH = _locks(f"{_INDUCTOR}.compile_fx:fx_codegen_and_compile")
RUN_AUTOTUNE_BLOCK = _locks(f"{_WRAPPER}:PythonWrapperCodegen.generate_and_run_autotune_block")
FREEZE = _locks(f"{_INDUCTOR}.freezing:freeze")
BENCHMARK_CHOICES = _locks(f"{_INDUCTOR}.select_algorithm:AlgorithmSelectorCache.benchmark_choices")
BENCHMARK_CONFIGS = _locks(
    f"{_AUTOTUNER}.benchmark_all_configs",
    formerly=(
        f"{_INDUCTOR}.triton_heuristics:CachingAutotuner.benchmark_all_configs",
        f"{_INDUCTOR}.triton_ops.autotune:CachingAutotuner.autotune_to_one_config",
    ),
)
CPU_TIMER = _locks(f"{_TIMERS}:Benchmarker.benchmark_cpu")
INDUCTOR_GPU_TIMER = _locks(f"{_TIMERS}:InductorBenchmarker.benchmark_gpu")
TRITON_GPU_TIMER = _locks(f"{_TIMERS}:TritonBenchmarker.benchmark_gpu")
PROFILER_GPU_TIMER = _locks(f"{_TIMERS}:TorchProfilerBenchmarker.benchmark_gpu", since=(2, 13))
SET_BENCHMARK_LOCK = _locks(f"{_TIMERS}:set_gpu_benchmark_lock_context", since=(2, 13))

_templates = partial(PrivateName, "max-autotune")
CHOOSE_ALGORITHM = _templates(f"{_INDUCTOR}.select_algorithm:AlgorithmSelectorCache.__call__")
TRITON_TEMPLATE = _templates(f"{_INDUCTOR}.select_algorithm:TritonTemplateCaller", attributes="precompile")
CPP_TEMPLATE = _templates(f"{_INDUCTOR}.codegen.cpp_template_kernel:CppTemplateCaller")
PACKED_CPP_TEMPLATE = _templates(f"{_INDUCTOR}.select_algorithm:DataProcessorChoiceCallerWrapper")

_aot = partial(PrivateName, "aot-inductor")
AOTI_PACKAGE = _aot(f"{_INDUCTOR}:aoti_compile_and_package")
AOTI_LOAD = _aot(f"{_INDUCTOR}:aoti_load_package")

_snippets = partial(PrivateName, "scripts that call torch.compile")
MODE_OPTIONS = _snippets(f"{_INDUCTOR}:list_mode_options")
COPY_OF_CONFIG = _snippets("torch.utils._config_module:ConfigModule.get_config_copy")

_lowbit = partial(PrivateName, "the lowbit suite")
SCALED_MM = _lowbit("torch:ops.aten._scaled_mm")
INT_MM = _lowbit("torch:ops.aten._int_mm")
PACK_INT4 = _lowbit("torch:ops.aten._convert_weight_to_int4pack")
PACK_INT4_FOR_CPU = _lowbit("torch:ops.aten._convert_weight_to_int4pack_for_cpu")
INT4_MM = _lowbit("torch:ops.aten._weight_int4pack_mm")
INT4_MM_FOR_CPU = _lowbit("torch:ops.aten._weight_int4pack_mm_for_cpu")

_profiling = partial(PrivateName, "kernel times")
LOADED_MODULES_BY_KEY = _profiling(f"{_INDUCTOR}.codecache:PyCodeCache.cache", since=None)
PROFILER = _profiling("torch.autograd.profiler:profile", attributes="kineto_results")
RECORD_FUNCTION = _profiling("torch._C._profiler:_RecordFunctionFast")
OPERATOR_NAMES = _profiling("torch._C:_dispatch_get_all_op_names")

_explain = partial(PrivateName, "explain")
REGISTER_BACKEND = _explain(f"{_DYNAMO}.backends.registry:register_backend")
COMPILE_FX = _explain(f"{_INDUCTOR}.compile_fx:compile_fx")
COMPILE_FX_INNER = _explain(f"{_INDUCTOR}.compile_fx:compile_fx_inner")
LOWER_GRAPH = _explain(f"{_INDUCTOR}.graph:GraphLowering.run")
TRITON_LAUNCH = _explain(f"{_AUTOTUNER}.run")
AUTOTUNER = _explain(
    _AUTOTUNER,
    attributes="_reload_kernel configs custom_kernel filename fn heuristic_type inductor_meta launchers "
    "mutated_arg_names triton_meta",
)
TRITON_GRID = _explain(f"{_AUTOTUNER}._interpret_args_grid")
TRITON_OPTIONS = _explain(f"{_AUTOTUNER}._create_compile_options", since=None)
TRITON_COMPILE_META = _explain(f"{_AUTOTUNER}._create_compile_meta", since=None)
HEADER_FOLDER = _explain(f"{_INDUCTOR}.codecache:_HEADER_DIR")
GEMM_BACKENDS = _explain(f"{_CONFIG}:max_autotune_gemm_backends")
DYNAMO_CONFIG = _explain(f"{_DYNAMO}.config")
AUTOGRAD_CONFIG = _explain(_AUTOGRAD_CONFIG)
INDUCTOR_CONFIG = _explain(_CONFIG)
CONFIG_MODULE = _explain("torch.utils._config_module:ConfigModule", attributes="_config codegen_config")
DISPATCH_MODE = _explain("torch.utils._python_dispatch:TorchDispatchMode")
INDUCTOR_PRIMS = _explain(f"{_INDUCTOR}.inductor_prims")
TRITON_HELPERS = _explain(f"{_INDUCTOR}.runtime.triton_helpers")

_fuzz = partial(PrivateName, "fuzz")
AUTOTUNE_POINTWISE = _fuzz(f"{_CONFIG}:triton.autotune_pointwise")
CPU_BUFFER = _fuzz("torch:_C._dynamo.guards._empty_strided_cpu")
FORGET_LOADED_MODULES = _fuzz(f"{_INDUCTOR}.codecache:PyCodeCache.cache_clear")

_machine = partial(PrivateName, "telling the machine's faults from the compiler's")
RUN_CPP_COMPILER = _machine(f"{_INDUCTOR}.cpp_builder:run_compile_cmd")
SIMD_LENGTH = _machine(f"{_CONFIG}:cpp.simdlen")
VECTOR_ISA_OK = _machine(f"{_CONFIG}:cpp.vec_isa_ok")
HAS_AMX = _machine("torch.cpu:_is_amx_tile_supported")
INIT_AMX = _machine("torch.cpu:_init_amx")

_forking = partial(PrivateName, "the fork server")
TORCH_KEY = _forking(f"{_INDUCTOR}.codecache:torch_key")
TRITON_KEY = _forking(f"{_INDUCTOR}.runtime.triton_compat:triton_key", since=(2, 9))
PICK_VECTOR_ISA = _forking(f"{_INDUCTOR}.cpu_vec_isa:pick_vec_isa")
CUDA_IS_IN_BAD_FORK = _forking("torch.cuda:_is_in_bad_fork")
XPU_IS_IN_BAD_FORK = _forking("torch.xpu:_is_in_bad_fork")
XPU_IS_COMPILED = _forking("torch.xpu:_is_compiled")
XPU_DEVICE_COUNT = _forking("torch._C:_xpu_getDeviceCount", since=None)
SERIALIZED_PATTERNS = _forking(f"{_INDUCTOR}.fx_passes.serialized_patterns")

PRELOADED = (
    _DYNAMO,
    f"{_INDUCTOR}.compile_fx",
    f"{_INDUCTOR}.fx_passes.fuse_attention",
    f"{_INDUCTOR}.fx_passes.pad_mm",
    f"{_INDUCTOR}.fx_passes.misc_patterns",
    _SCHEDULER,
    f"{_INDUCTOR}.select_algorithm",
    f"{_INDUCTOR}.codegen.cpp",
    f"{_INDUCTOR}.codegen.cpp_wrapper_cpu",
    f"{_INDUCTOR}.codegen.cuda_combined_scheduling",
    f"{_INDUCTOR}.codegen.triton",
    f"{_INDUCTOR}.cudagraph_trees",
    f"{_INDUCTOR}.runtime.triton_heuristics",
    # Every compilation imports these on its way, whatever the device.
    f"{_DYNAMO}.backends.distributed",
    f"{_INDUCTOR}.choices",
    f"{_INDUCTOR}.codegen.cpp_wrapper_cpu_array_ref",
    f"{_INDUCTOR}.codegen.cpp_wrapper_gpu",
    f"{_INDUCTOR}.codegen.halide",
    f"{_INDUCTOR}.codegen.memory_planning",
    f"{_INDUCTOR}.codegen.mps",
    f"{_INDUCTOR}.codegen.pallas",
    f"{_INDUCTOR}.codegen.wrapper_fxir",
    "torch.distributed.tensor.experimental._func_map",
    "torch.export._trace",
)
"""The modules that the fork server imports ahead. A missing one only costs time, and is not reported."""

OPEN_SIZES_MARK = "_dynamo_weak_dynamic_indices"
"""The attribute in which `MARK_DYNAMIC` notes a tensor's dimensions."""
STATIC_ADDRESS_MARK = "_dynamo_static_input_type"
"""The attribute of a tensor whose address a CUDA graph may count on."""
BOXED_CALL_MARK = "_boxed_call"
"""The attribute that tells AOTAutograd that a function takes its arguments as one list."""

TABLE = tuple(row for row in list(globals().values()) if isinstance(row, PrivateName))
