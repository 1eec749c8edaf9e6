// no-kernel-image, invalid-symbol, and PTX that is newer than the driver.

#include "analyzers/machine/linking.h"
#include "analyzers/rules/rules.h"
#include "tracer/api/device_code.h"
#include "tracer/api/status.h"

#include <inttypes.h>

enum { STATUS_INVALID_DEVICE_FUNCTION = 98, OLDEST_IN_CUDA_12 = 50, OLDEST_IN_CUDA_13 = 75 };

// Machine code for other GPUs of their generation does not run on these.
static bool is_tegra(unsigned architecture) {
    return architecture == 53 || architecture == 62 || architecture == 72 || architecture == 87 ||
           architecture == 101;
}

static bool target_runs_on(const struct code_target *target, unsigned architecture) {
    bool is_machine_code = (target->kind & CODE_KIND_MASK) == CODE_MACHINE;
    if (target->kind & CODE_EXACT_ARCHITECTURE || (is_machine_code && is_tegra(architecture)))
        return target->architecture == architecture;
    return target->architecture <= architecture &&
           (target->kind == CODE_PTX || target->architecture / 10 == architecture / 10);
}

static bool runs_on(const struct code_targets *code, unsigned architecture) {
    for (size_t i = 0; i < code->count; i++)
        if (target_runs_on(&code->targets[i], architecture))
            return true;
    return false;
}

// "sm_75, sm_80 and PTX for compute_80"
static const char *targets_text(const struct code_targets *code) {
    g_autoptr(GPtrArray) machine = g_ptr_array_new();
    g_autoptr(GPtrArray) ptx = g_ptr_array_new();
    for (const struct code_target *each = code->targets; each < code->targets + code->count;
         each++) {
        bool is_ptx = (each->kind & CODE_KIND_MASK) == CODE_PTX;
        g_ptr_array_add(is_ptx ? ptx : machine,
                        (void *)text_format("%s_%" PRIu64 "%s", is_ptx ? "compute" : "sm",
                                            each->architecture,
                                            each->kind & CODE_EXACT_ARCHITECTURE ? "a"
                                            : each->kind & CODE_FAMILY           ? "f"
                                                                                 : ""));
    }
    return text_format("%s and %s%s",
                       machine->len ? text_list(machine, MAX_CODE_TARGETS) : "no machine code",
                       ptx->len ? "PTX for " : "no PTX", text_list(ptx, MAX_CODE_TARGETS));
}

static const char *rebuild_advice(const char *path, unsigned architecture) {
    unsigned major = architecture / 10;
    unsigned minor = architecture % 10;
    if (architecture < OLDEST_IN_CUDA_13)
        return text_format("Use a build for an older CUDA that has sm_%u, or rebuild it with that "
                           "release's nvcc -arch=sm_%u. CUDA 13 has dropped this GPU%s.",
                           architecture, architecture,
                           architecture < OLDEST_IN_CUDA_12 ? ", and so has CUDA 12" : "");
    if (path && strstr(path, "-packages/"))
        return text_format("Install a build of that package for sm_%u, which is usually one for a "
                           "newer CUDA; or build it "
                           "with TORCH_CUDA_ARCH_LIST=%u.%u, or nvcc -arch=sm_%u.",
                           architecture, major, minor, architecture);
    return text_format("Rebuild it with nvcc -gencode arch=compute_%u,code=sm_%u (CMake: "
                       "-DCMAKE_CUDA_ARCHITECTURES=%u). "
                       "Reinstalling the toolkit or the driver will not help.",
                       architecture, architecture, architecture);
}

static struct finding *no_image(const struct process *process, const struct library *file,
                                const struct code_targets *code, unsigned architecture) {
    const char *name = file ? base_name(file->path) : "code that was loaded at run time";
    struct finding *finding =
        finding_new(RULE_NO_KERNEL_IMAGE, process, 0, "%s has %s, and the GPU needs sm_%u", name,
                    targets_text(code), architecture);
    if (file)
        finding_add(finding, "the file is %s", file->path);
    finding_add(finding, "machine code runs only on its own generation of GPU; PTX runs on its own "
                         "and on later ones");
    finding->fix = rebuild_advice(file ? file->path : NULL, architecture);
    return finding;
}

// Large libraries keep a fat binary for each architecture, so one that runs is enough.
struct finding *finding_of_file_code(const struct process *process, const struct library *library,
                                     unsigned architecture) {
    struct code_targets commonest = {0};
    json_int_t most = 0;
    size_t index;
    json_t *group;
    json_array_foreach (device_code_of(process, library), index, group) {
        struct code_targets code = {0};
        const json_t *targets = json_object_get(group, "targets");
        for (; code.count < MIN(json_array_size(targets), MAX_CODE_TARGETS); code.count++) {
            const json_t *entry = json_array_get(targets, code.count);
            code.targets[code.count] =
                (struct code_target){(uint64_t)json_integer_value(json_array_get(entry, 0)),
                                     (uint64_t)json_integer_value(json_array_get(entry, 1)), 0};
        }
        if (runs_on(&code, architecture))
            return NULL;
        if (json_integer_value(json_object_get(group, "count")) > most) {
            most = json_integer_value(json_object_get(group, "count"));
            commonest = code;
        }
    }
    return most ? no_image(process, library, &commonest, architecture) : NULL;
}

static void read_load(const struct call *load, struct code_targets *code,
                      const struct library **file) {
    struct event note;
    if (!load)
        return;
    *file = process_library_at(call_process(load),
                               operand_word(NULL, load, call_clause(load, CLAUSE_LOADS), 1),
                               call_time_ns(load));
    struct note_code told = read_note_code(call_note(load, NOTE_CODE, &note) ? &note : NULL);
    for (; code->count < MIN(told.targets_count, MAX_CODE_TARGETS); code->count++) {
        struct note_code_targets each = told.targets[code->count];
        code->targets[code->count] =
            (struct code_target){each.kind, each.architecture, each.ptx_version};
    }
}

static struct finding *explain_new_ptx(const struct call *call, const struct code_targets *code,
                                       const struct library *file, unsigned architecture) {
    const struct library *driver = process_library_named(call_process(call), "libcuda.so");
    struct finding *finding = finding_of_call(
        RULE_DRIVER_TOO_OLD, call,
        "%s failed because the PTX in %s is newer than the driver can compile", called_as(call),
        file ? base_name(file->path) : "code that was loaded at run time");
    for (const struct code_target *each = code->targets; each < code->targets + code->count; each++)
        if (each->ptx_version)
            finding_add(finding, "the PTX is of version %" PRIu64 ".%" PRIu64,
                        each->ptx_version / 10, each->ptx_version % 10);
    if (driver && driver->version)
        finding_add(finding, "the driver supports CUDA %s", driver->version);
    finding->fix = text_format("Build machine code, which needs no compiling by the driver "
                               "(-arch=sm_%u); or use a toolkit "
                               "no newer than the driver; or update the driver.",
                               architecture);
    return finding;
}

// The address of what the call is about, which lies in the file that has its code.
static uint64_t host_address(const struct failure *failure) {
    const struct call *call = failure->call;
    const struct clause *clause = call_clause(call, CLAUSE_SYMBOL);
    if (failure->kernel && failure->kernel->host_function)
        return failure->kernel->host_function;
    clause = clause ? clause : call_clause(call, CLAUSE_LAUNCHES);
    return clause ? operand_word(NULL, call, clause, 0) : 0;
}

static bool is_registered(const struct model *model, const struct failure *failure) {
    return g_hash_table_contains(model_state(model, call_process(failure->call))->kernels.symbols,
                                 KEY(host_address(failure)));
}

// Libraries try several images, so a refusal inside a call counts only if it was the last,
// and the library then got no further.
static bool says_no_code(const struct model *model, const struct failure *failure) {
    const struct call *call = failure->call;
    const struct call *last = call;
    FOR_EACH_CALL (each, call) {
        if (inner_failure_matters(each))
            last = each;
        else if (each->function->flags & (FUNCTION_WORKS | FUNCTION_ALLOCATES))
            last = call;
    }
    if (call_is_core(call))
        last = call;
    if (!call_is_core(last))
        return call_status_means(last, STATUS_MEANS_WRONG_ARCHITECTURE);
    return last->status == STATUS_NO_BINARY || last->status == STATUS_INVALID_DEVICE_FUNCTION ||
           last->status == STATUS_INVALID_IMAGE || last->status == STATUS_INVALID_PTX ||
           last->status == STATUS_NOT_FOUND || last->status == STATUS_INVALID_HANDLE ||
           (last->status == STATUS_INVALID_SYMBOL && is_registered(model, failure));
}

struct finding *explain_device_code(const struct model *model, const struct failure *failure) {
    const struct call *call = failure->call;
    const struct process *process = call_process(call);
    struct event_device device = device_of(call);
    struct code_targets code = {0};
    const struct library *file =
        process_library_at(process, host_address(failure), call_time_ns(call));
    if (!device.major)
        return decline("the GPU is not known");
    unsigned architecture = (unsigned)(device.major * 10 + device.minor);
    read_load(failure->load, &code, &file);
    if (find_status(call, STATUS_UNSUPPORTED_PTX))
        return explain_new_ptx(call, &code, file, architecture);
    if (!says_no_code(model, failure))
        return decline("its status is not one that missing code gives");
    if (!file && !code.count && find_status(call, STATUS_NO_BINARY))
        file = stack_caller(process, call_stack(call));
    struct finding *finding =
        code.count
            ? (runs_on(&code, architecture) ? NULL : no_image(process, file, &code, architecture))
        : file ? finding_of_file_code(process, file, architecture)
               : NULL;
    if (!finding && find_status(call, STATUS_NO_BINARY) == call) {
        finding = finding_of_call(RULE_NO_KERNEL_IMAGE, call, "%s found no code for sm_%u",
                                  called_as(call), architecture);
        finding->fix = rebuild_advice(NULL, architecture);
    }
    if (!finding)
        return decline("the code suits the GPU, or was not found");
    finding->call = call;
    finding->stack = call_stack(call);
    finding->time_ns = call_time_ns(call);
    finding_add(finding, "so %s failed on GPU %" PRIu64 ", %s", called_as(call), device.ordinal,
                device.name);
    return finding;
}

static struct finding *explain_unregistered(const struct model *model,
                                            const struct failure *failure) {
    const struct call *call = failure->call;
    const struct state *state = model_state(model, call_process(call));
    const struct allocation *allocation = memory_find(&state->memory, host_address(failure));
    struct event text;
    struct finding *finding;
    if (call_note(call, NOTE_TEXT, &text)) {
        finding = finding_of_call(RULE_INVALID_SYMBOL, call,
                                  "%s was given the string \"%s\", and needs the variable itself",
                                  called_as(call), read_note_text(&text).text);
        finding->fix =
            text_format("Pass %s without quotes. Names have not been accepted since CUDA 5.",
                        read_note_text(&text).text);
    } else {
        finding = finding_of_call(RULE_INVALID_SYMBOL, call,
                                  "%s was given 0x%" PRIx64 ", which is no device variable",
                                  called_as(call), host_address(failure));
        finding->fix =
            "Pass a __device__ or __constant__ variable itself, without & and without an offset. "
            "For memory from cudaMalloc, use cudaMemcpy.";
    }
    if (allocation)
        finding_add(finding, "that address came from %s", mark_text(&allocation->made));
    finding_add(finding, "the program registered %s, and none at that address",
                text_plural(g_hash_table_size(state->kernels.symbols), "device variable"));
    return finding;
}

struct finding *explain_symbol(const struct model *model, const struct failure *failure) {
    const struct call *call = failure->call;
    const struct state *state = model_state(model, call_process(call));
    const struct clause *clause = call_clause(call, CLAUSE_SYMBOL);
    uint64_t size =
        (uintptr_t)g_hash_table_lookup(state->kernels.symbols, KEY(host_address(failure)));
    struct finding *finding = NULL;
    if (clause && call->status == STATUS_INVALID_SYMBOL && !is_registered(model, failure)) {
        finding = explain_unregistered(model, failure);
    } else if (clause && size && operand(NULL, call, clause, 1) > size) {
        finding = finding_of_call(
            RULE_OUT_OF_BOUNDS, call, "%s: the copy needs %s bytes, and the variable has %s",
            called_as(call), text_count(operand(NULL, call, clause, 1)), text_count(size));
        finding->fix = "Copy no more than the variable's size, or make it larger.";
    } else if (call->function->library == API_DRIVER && call->status == STATUS_NOT_FOUND &&
               call_text(call, "name")) {
        finding =
            finding_of_call(RULE_INVALID_SYMBOL, call, "%s: the module has nothing named \"%s\"",
                            called_as(call), call_text(call, "name"));
        finding->fix = "Check the spelling. C++ names are mangled: declare it extern \"C\", or use "
                       "the name that `cuobjdump -symbols` shows.";
    }
    return finding ? finding : decline("it was not about an unknown variable or name");
}
