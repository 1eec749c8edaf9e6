// gpu-unavailable, hardware-error: statuses that are about the machine, whatever the program did.

#include "analyzers/rules/rules.h"

#define ASK "Show this to whoever runs the machine. "
#define ELSEWHERE "It is not your program's fault: run it on another GPU. " ASK

static const struct condition {
    int status;
    enum rule_id rule;
    const char *cause, *fix;
} conditions[] = {
    {46, RULE_GPU_UNAVAILABLE,
     "the GPU is in exclusive or prohibited mode, or still busy after a fault",
     "`nvidia-smi -q -d COMPUTE,PIDS` shows the mode, and who has the GPU. In exclusive mode, "
     "start one process for each GPU, and leave CUDA alone in their parent."},
    {802, RULE_GPU_UNAVAILABLE, "the GPUs' fabric is not ready",
     ASK "With NVSwitch, nvidia-fabricmanager must be running, and be of the driver's version."},
    {805, RULE_GPU_UNAVAILABLE, "the MPS server could not be reached",
     "Check that CUDA_MPS_PIPE_DIRECTORY is the server's, and that it runs as the same user; or "
     "stop MPS."},
    {806, RULE_GPU_UNAVAILABLE, "a request to the MPS server failed",
     "Look in MPS's server.log, and restart it."},
    {807, RULE_GPU_UNAVAILABLE, "the MPS server is recovering from a fault of one of its clients",
     "Try again once its other clients have ended."},
    {808, RULE_GPU_UNAVAILABLE, "the MPS server has as many clients as it can take",
     "Start fewer processes on this GPU."},
    {809, RULE_GPU_UNAVAILABLE, "the MPS server has no connections left",
     "Start fewer processes on this GPU, or lower CUDA_DEVICE_MAX_CONNECTIONS."},
    {214, RULE_HARDWARE_ERROR, "the GPU's memory had an ECC error that could not be corrected",
     ELSEWHERE "`nvidia-smi -q -d ECC,ROW_REMAPPER` has the counts."},
    {220, RULE_HARDWARE_ERROR, "an NVLink had an error that could not be corrected",
     ELSEWHERE "`nvidia-smi nvlink -e` has the counts."},
    {226, RULE_HARDWARE_ERROR,
     "the GPU contained an error: of its hardware, or a bad access to another GPU over NVLink",
     "Check that no peer had freed that memory, or ended. Otherwise run on another GPU; the Xid "
     "lines of `dmesg` tell which it was."},
};

static const struct condition unknown_at_start = {
    999, RULE_GPU_UNAVAILABLE, "the driver could not start, and gave no reason",
    "Check that /dev/nvidia-uvm exists and can be opened. After a suspend, or an Xid error in "
    "`dmesg`, the nvidia_uvm module must be loaded again, or the machine restarted."};

struct finding *explain_machine(const struct model *model, const struct failure *failure) {
    const struct call *call = failure->call;
    const struct state *state = model_state(model, call_process(call));
    const struct condition *found = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(conditions) && !found; i++)
        found = find_setup_status(state, call, conditions[i].status) ? &conditions[i] : NULL;
    const struct call *unknown = find_setup_status(state, call, unknown_at_start.status);
    if (!found && unknown && state->failures.failed_init && !state->contexts.initialised.track)
        found = &unknown_at_start;
    if (!found)
        return decline("no status was about the machine");
    struct finding *finding =
        finding_of_call(found->rule, call, "%s failed because %s", called_as(call), found->cause);
    finding->fix = found->fix;
    finding_add_gpu(finding, (int)device_of(call).ordinal);
    return finding;
}
