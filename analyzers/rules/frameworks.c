#include "analyzers/rules/frameworks.h"

#include "analyzers/machine/stack.h"

static const struct framework frameworks[] = {
    {
        "/libc10_cuda.so",
        "PyTorch's caching allocator",
        "Use a smaller batch, mixed precision or activation checkpointing, and torch.no_grad() for "
        "inference. If much is reserved but unused, set "
        "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
        "call torch.cuda.empty_cache() first, cap the pool with "
        "torch.cuda.set_per_process_memory_fraction(0.9), or use a smaller batch.",
        "Something keeps these tensors alive, often a list of losses or outputs: store .item() or "
        ".detach().cpu() instead.",
        "Set torch.backends.cudnn.allow_tf32 = False and torch.backends.cuda.matmul.allow_tf32 = "
        "False.",
    },
    {
        "/cupy/cuda/",
        "CuPy's memory pool",
        "Work on smaller pieces, and delete arrays when they are done with.",
        "call cupy.get_default_memory_pool().free_all_blocks() first, or set "
        "CUPY_GPU_MEMORY_LIMIT=90%.",
        "Something keeps these arrays alive: delete them, or move them to the host with .get().",
        "Unset CUPY_TF32.",
    },
    {
        "/xla_cuda_plugin",
        "XLA's allocator",
        "Use a smaller batch or jax.checkpoint. By default XLA takes 75% of the card; "
        "XLA_CLIENT_MEM_FRACTION changes that (XLA_PYTHON_CLIENT_MEM_FRACTION in an older JAX).",
        "set XLA_PYTHON_CLIENT_PREALLOCATE=false, or lower XLA_CLIENT_MEM_FRACTION.",
        "Something keeps these arrays alive; jax.live_arrays() lists them.",
        "Set JAX_DEFAULT_MATMUL_PRECISION=highest.",
    },
    {
        "/libtensorflow_",
        "TensorFlow's allocator",
        "Use a smaller batch or mixed precision.",
        "set TF_FORCE_GPU_ALLOW_GROWTH=true.",
        "Something keeps these tensors alive, often models built in a loop.",
        "Call tf.config.experimental.enable_tensor_float_32_execution(False).",
    },
};

const struct framework *framework_of_stack(const struct process *process, uint64_t stack) {
    for (size_t i = 0; i < G_N_ELEMENTS(frameworks); i++)
        if (stack_passes_through(process, stack, frameworks[i].file))
            return &frameworks[i];
    return NULL;
}

const struct framework *framework_of_process(const struct process *process) {
    FOR_EACH (const struct library, library, process->libraries)
        for (size_t i = 0; i < G_N_ELEMENTS(frameworks); i++)
            if (strstr(library->path, frameworks[i].file))
                return &frameworks[i];
    return NULL;
}

const char *holder_owner(const struct holder *holder) {
    const struct process *process = holder->site.track->process;
    if (!function_is_core(holder->site.function))
        return api_library(holder->site.function->library)->title;
    const struct framework *framework = framework_of_stack(process, holder->site.stack);
    const struct library *caller = stack_caller(process, holder->site.stack);
    return framework ? framework->pool : caller ? base_name(caller->path) : "generated code";
}
