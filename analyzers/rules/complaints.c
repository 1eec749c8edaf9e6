// compile-error, nccl-setup: the library has said in its own words what is wrong.

#include "analyzers/rules/rules.h"
#include "tracer/api/status.h"

enum { MOST_LETTERS = 240 };

const char *library_complaint(const struct call *call) {
    struct event note;
    const char *text =
        call_note(call, NOTE_LIBRARY_LOG, &note) ? read_note_library_log(&note).text : "";
    text += strspn(text, "\n");
    return *text ? text_shortened(text_format("%.*s", (int)strcspn(text, "\n"), text), MOST_LETTERS)
                 : NULL;
}

static const struct library *library_of(const struct call *call) {
    FOR_EACH (const struct library, library, call_process(call)->libraries)
        if (library->is_gpu_library && library->kind == call->function->library && library->version)
            return library;
    return NULL;
}

static const char *architecture_asked_for(const struct call *call) {
    g_autoptr(GRegex) option =
        g_regex_new("arch\\w*[= ]((?:sm|compute)_\\w+)", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) found = NULL;
    return g_regex_match(option, text_call(call), 0, &found)
               ? text_take(g_match_info_fetch(found, 1))
               : NULL;
}

struct finding *explain_compiler(const struct model *model, const struct failure *failure) {
    (void)model;
    const struct call *call = failure->call;
    g_autoptr(GPtrArray) messages = driver_messages(call);
    bool is_ptx = find_status(call, STATUS_INVALID_PTX) == call;
    const char *words = *call_library(call)->error_log ? library_complaint(call)
                        : is_ptx && messages->len      ? messages->pdata[0]
                                                       : NULL;
    if (!words && !is_ptx)
        return decline("no compiler had refused");
    const struct library *compiler = library_of(call);
    const char *title = text_format(
        "%s%s%s", is_ptx ? "the driver for CUDA" : call_library(call)->title,
        compiler && (!is_ptx || call->function->library == API_DRIVER) ? " " : "",
        compiler && (!is_ptx || call->function->library == API_DRIVER) ? compiler->version : "");
    const char *architecture =
        words && strstr(words, "-arch") ? architecture_asked_for(call) : NULL;
    struct finding *finding = finding_of_call(RULE_COMPILE_ERROR, call, "%s refused %s%s%s", title,
                                              architecture ? architecture
                                              : is_ptx     ? "the PTX"
                                                           : "the code",
                                              words ? ": " : "", words ? words : "");
    if (compiler)
        finding_add(finding, "the compiler is %s", compiler->path);
    finding->fix =
        architecture ? text_format("Use a release of %s that knows %s: a new GPU needs a newer "
                                   "one, and CUDA 13 has dropped sm_72 and older.",
                                   call_library(call)->title, architecture)
        : is_ptx     ? "Give the PTX to ptxas, which says what is wrong and where."
        : strstr(words, "could not open source file") || strstr(words, "cannot open source file")
            ? "Install the headers of this release of CUDA, and name their folder with -I or "
              "CUDA_PATH."
            : "Correct that. If a package wrote the code, use the release of CUDA that it was made "
              "for.";
    return finding;
}

static const struct {
    const char *pattern, *variable, *fix;
} setups[] = {
    {"Duplicate GPU", "CUDA_VISIBLE_DEVICES",
     "Give each rank a GPU of its own before the group is made, as with "
     "torch.cuda.set_device(local_rank), and start no more ranks on a node than it has GPUs."},
    {"no socket interface|no interface found", "NCCL_SOCKET_IFNAME",
     "Unset NCCL_SOCKET_IFNAME, or set it to an interface that `ip -brief address` shows on every "
     "node."},
    {"network \\S+ not found|any NET plugin", "NCCL_NET",
     "Unset NCCL_NET and NCCL_NET_PLUGIN, or install that network's plugin. NCCL_NET=Socket works "
     "anywhere."},
    {"shared memory segment|failed to extend", "NCCL_SHM_DISABLE",
     "Give /dev/shm more room (docker run --shm-size=1g, or --ipc=host), or set "
     "NCCL_SHM_DISABLE=1."},
    {"mismatch in rank count|already checked in", "WORLD_SIZE",
     "Every rank must give the same size of the group, and a number of its own."},
    {"Mismatched NCCL version", "LD_LIBRARY_PATH",
     "Use one release of NCCL on every node; `cutrace libs` shows the file that each rank loaded."},
    {"[Cc]onnect to ", "NCCL_SOCKET_IFNAME",
     "Check that the other rank is alive, and that this address can be reached from here. If it "
     "cannot, choose another interface with NCCL_SOCKET_IFNAME."},
};

struct finding *explain_nccl_setup(const struct model *model, const struct failure *failure) {
    (void)model;
    const struct call *call = failure->call;
    const char *words =
        call_library(call)->traits & LIBRARY_COMMUNICATES ? library_complaint(call) : NULL;
    for (size_t i = 0; words && i < G_N_ELEMENTS(setups); i++) {
        if (!g_regex_match_simple(setups[i].pattern, words, G_REGEX_RAW, 0))
            continue;
        const char *value = process_variable(call_process(call), setups[i].variable);
        struct finding *finding =
            finding_of_call(RULE_NCCL_SETUP, call, "%s failed: %s", called_as(call), words);
        if (value)
            finding_add(finding, "%s=%s", setups[i].variable, text_shell(value));
        finding->fix = setups[i].fix;
        return finding;
    }
    return decline("NCCL said nothing about its set-up");
}
