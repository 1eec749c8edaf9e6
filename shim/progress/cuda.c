#include "shim/progress/cuda.h"

#include "shim/intercept/binding.h"

struct cuda cuda;

static void *needed(const struct object *driver, const char *name, bool *has_all) {
    void *function = real_function(driver, name);
    *has_all &= function != NULL;
    return function;
}

bool cuda_find_functions(const struct object *driver) {
    bool has_all = true;
    void *kernel_node = real_function(driver, "cuGraphKernelNodeGetParams_v2");
    cuda = (struct cuda){
        .create_event = needed(driver, "cuEventCreate", &has_all),
        .record_event = needed(driver, "cuEventRecord", &has_all),
        .query_event = needed(driver, "cuEventQuery", &has_all),
        .is_capturing = needed(driver, "cuStreamIsCapturing", &has_all),
        .exchange_capture_mode = needed(driver, "cuThreadExchangeStreamCaptureMode", &has_all),
        .stream_context = needed(driver, "cuStreamGetCtx", &has_all),
        .stream_flags = needed(driver, "cuStreamGetFlags", &has_all),
        .current_context = needed(driver, "cuCtxGetCurrent", &has_all),
        .push_context = needed(driver, "cuCtxPushCurrent_v2", &has_all),
        .pop_context = needed(driver, "cuCtxPopCurrent_v2", &has_all),
        .primary_state = needed(driver, "cuDevicePrimaryCtxGetState", &has_all),
        .register_memory = needed(driver, "cuMemHostRegister_v2", &has_all),
        .device_address = needed(driver, "cuMemHostGetDevicePointer_v2", &has_all),
        .graph_nodes = needed(driver, "cuGraphGetNodes", &has_all),
        .node_type = needed(driver, "cuGraphNodeGetType", &has_all),
        .dependencies = needed(driver, "cuGraphNodeGetDependencies", &has_all),
        .child_graph = needed(driver, "cuGraphChildGraphNodeGetGraph", &has_all),
        .add_edges = needed(driver, "cuGraphAddDependencies", &has_all),
        .remove_edges = needed(driver, "cuGraphRemoveDependencies", &has_all),
        .destroy_node = needed(driver, "cuGraphDestroyNode", &has_all),
        .add_kernel_node = needed(driver, "cuGraphAddKernelNode", &has_all),
        .load_module = needed(driver, "cuModuleLoadData", &has_all),
        .module_function = needed(driver, "cuModuleGetFunction", &has_all),
        .capture_info = real_function(driver, "cuStreamGetCaptureInfo_v2"),
        .capture_info_with_data = real_function(driver, "cuStreamGetCaptureInfo_v3"),
        .dependencies_with_data = real_function(driver, "cuGraphNodeGetDependencies_v2"),
        .kernel_node =
            kernel_node ? kernel_node : real_function(driver, "cuGraphKernelNodeGetParams"),

        .green_context = real_function(driver, "cuCtxFromGreenCtx"),
    };
    if (!has_all)
        cuda = (struct cuda){0};
    return has_all;
}

int cuda_relax(void) {
    enum { RELAXED = 2 };
    int mode = RELAXED;
    cuda.exchange_capture_mode(&mode);
    return mode;
}

void cuda_restore(int capture_mode) {
    cuda.exchange_capture_mode(&capture_mode);
}
