// oom, oom-disguised, oom-other-process, leak, address-space, host-memory.

#include "analyzers/model/blocks.h"
#include "analyzers/rules/blame.h"
#include "analyzers/rules/exception.h"
#include "analyzers/rules/frameworks.h"
#include "analyzers/rules/outcome.h"
#include "analyzers/rules/pools.h"
#include "analyzers/rules/rules.h"
#include "tracer/api/status.h"

#include <inttypes.h>

enum {
    MOST_HOLDERS = 3,
    MOST_PROCESSES = 4,
};

// What is known of a shortage.
struct shortage {
    const struct failure *failure;
    const struct call *refusal; // the call that said "out of memory"; NULL if that is inferred
    enum memory_kind kind;
    uint64_t asked; // zero if it is not known
    int device;
    uint64_t free, total;
    uint64_t others; // what other processes hold; zero if it is not known
    GPtrArray *other_names;
};

static void find_request(struct shortage *shortage) {
    FOR_EACH_CALL (call, shortage->failure->call) {
        if (!call_ran_out(call))
            continue;
        if (pool_that_refused(call))
            shortage->asked = operand_word(NULL, call, call_clause(call, CLAUSE_TAKES), 1);
        const struct clause *clause = call_clause(call, CLAUSE_ALLOCATES);
        uint64_t asked = clause ? operand_word(NULL, call, clause, clause->operands[3] ? 3 : 2) : 0;
        if (!shortage->refusal || asked)
            shortage->refusal = call;
        if (asked) {
            shortage->kind = (enum memory_kind)operand_word(NULL, call, clause, 0);
            shortage->asked = asked;
        }
    }
}

// In a container NVML may give the host's pids. This process is then the listed one that holds
// least, among those that hold at least what it is known to.
static const struct note_processes_processes *find_own_entry(const struct shortage *shortage,
                                                             struct note_processes list) {
    const struct memory_snapshot *memory = &shortage->failure->memory;
    const struct note_processes_processes *own = NULL;
    for (size_t i = 0; i < list.processes_count; i++) {
        const struct note_processes_processes *entry = &list.processes[i];
        if (entry->pid == (uint64_t)call_process(shortage->failure->call)->pid)
            return entry;
        if (memory->total && !memory->may_hold_more && entry->bytes >= memory->held &&
            (!own || entry->bytes < own->bytes))
            own = entry;
    }
    return own;
}

static void read_process_list(struct shortage *shortage, struct note_processes list) {
    const struct memory_snapshot *memory = &shortage->failure->memory;
    const struct note_processes_processes *own = find_own_entry(shortage, list);
    if (!memory->total) {
        shortage->device = (int)list.device;
        shortage->total = list.total;
        shortage->free = list.total - MIN(list.used, list.total);
    }
    // Under MIG the list is of all slices. And any of those listed could be this process.
    bool is_of_slices =
        list.total >
        process_device(call_process(shortage->failure->call), (int)list.device).memory / 4 * 5;
    if (is_of_slices || (!own && memory->may_hold_more))
        return;
    g_autoptr(GHashTable) seen = g_hash_table_new(hash_number, NULL);
    for (size_t i = 0; i < list.processes_count; i++) {
        const struct note_processes_processes *entry = &list.processes[i];
        const char *name = texts_at(list.names, i);
        // One that also draws is listed twice.
        if ((own && entry->pid == own->pid) || !g_hash_table_add(seen, KEY(entry->pid)))
            continue;
        shortage->others += entry->bytes;
        g_ptr_array_add(shortage->other_names,
                        (void *)text_format("%s (%" PRIu64 ") %s", *name ? name : "process",
                                            entry->pid, text_bytes(entry->bytes)));
    }
    // What no listed process holds is held by processes that cannot be seen from here, apart
    // from what the driver keeps.
    // Under WSL2 no process has a size.
    uint64_t listed = shortage->others + MAX(own ? own->bytes : 0, memory->held);
    uint64_t unlisted = list.used - MIN(listed, list.used);
    if ((own || !memory->total) && unlisted > shortage->total / 8) {
        shortage->others += unlisted;
        g_ptr_array_add(
            shortage->other_names,
            (void *)text_format("processes outside this container %s", text_bytes(unlisted)));
    }
}

static void measure(struct shortage *shortage) {
    const struct memory_snapshot *memory = &shortage->failure->memory;
    struct event note;
    struct note_processes fullest = {0};
    shortage->device = memory->device;
    shortage->free = memory->free;
    shortage->total = memory->total;
    if (!memory->asked_nvml)
        return;
    FOR_EACH_CALL (call, memory->asked_nvml) {
        for (const uint8_t *at = NULL; call_next_note(call, NOTE_PROCESSES, &at, &note);) {
            struct note_processes list = read_note_processes(&note);
            if (memory->total ? list.device == (uint64_t)memory->device : list.used > fullest.used)
                fullest = list;
        }
    }
    if (fullest.total)
        read_process_list(shortage, fullest);
}

// The line that makes a pool grow is often not the one whose tensors fill it.
static bool is_of_a_pool(const struct holder *holder) {
    return holder->kind != MEMORY_POOLED &&
           framework_of_stack(holder->site.track->process, holder->site.stack) &&
           function_is_core(holder->site.function);
}

static const char *holder_text(const struct holder *holder) {
    if (is_of_a_pool(holder))
        return text_format("the pool grew by %s at %s", text_bytes(holder->bytes),
                           stack_place(holder->site.track->process, holder->site.stack, NULL));
    return text_format("%s in %s from %s", text_bytes(holder->bytes),
                       text_plural(holder->count, "allocation"), mark_text(&holder->site));
}

static bool is_of_kind(const struct holder *holder, const struct shortage *shortage) {
    return is_on_device(shortage->kind)
               ? is_on_device(holder->kind) && holder->device == shortage->device
               : holder->kind == shortage->kind;
}

// Returns the pool that holds most, if one does.
static const struct framework *add_holders(struct finding *finding,
                                           const struct shortage *shortage) {
    const GArray *holders = shortage->failure->memory.holders;
    g_autoptr(GHashTable) by_owner = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) largest = g_ptr_array_new();
    const struct holder *top = NULL;
    uint64_t total = 0;
    uint64_t top_bytes = 0;
    for (unsigned i = 0; holders && i < holders->len; i++) {
        const struct holder *holder = &g_array_index(holders, struct holder, i);
        if (!is_of_kind(holder, shortage))
            continue;
        const char *owner = holder_owner(holder);
        uint64_t bytes = (uintptr_t)g_hash_table_lookup(by_owner, owner) + holder->bytes;
        g_hash_table_insert(by_owner, (void *)owner, KEY(bytes));
        total += holder->bytes;
        if (bytes > top_bytes) {
            top = holder;
            top_bytes = bytes;
        }
        if (largest->len < MOST_HOLDERS && holder->bytes >= total / 100 && !holder->pool)
            g_ptr_array_add(largest, (void *)holder);
    }
    if (shortage->failure->memory.may_hold_more)
        finding_add(
            finding,
            "calls are missing from the trace, so this process may hold more than it shows");
    if (!top)
        return NULL;
    if (!top->pool || top_bytes < total / 10 * 9)
        finding_add(finding, "this process holds %s; %s of it came from %s", text_bytes(total),
                    text_bytes(top_bytes), holder_owner(top));
    FOR_EACH (const struct holder, holder, largest)
        finding_add(finding, "%s", holder_text(holder));
    return framework_of_stack(finding->process, top->site.stack);
}

static bool is_pile(const struct shortage *shortage, const struct holder *holder) {
    enum { FEW = 8, MANY = 16, TOO_MANY_FOR_LAYERS = 128 };
    const struct call *call = shortage->failure->call;
    if (!is_of_kind(holder, shortage) || holder->pool || holder->freed > holder->made / 2 ||
        holder->repeats < holder->made / 2)
        return false;
    bool is_most = holder->bytes > shortage->total / 2;
    // A network's layers allocate from one line too, but without waiting for the GPU in between.
    if (framework_of_stack(call_process(call), holder->site.stack))
        return holder->bytes > shortage->total / 4 &&
               (holder->after_wait >= MANY || (is_most && holder->calls >= TOO_MANY_FOR_LAYERS));
    if (holder->site.stack == call_stack(call))
        return holder->calls >= FEW && holder->bytes > shortage->asked;
    return is_most && holder->after_launch >= MANY;
}

static const struct holder *find_pile(const struct shortage *shortage) {
    const GArray *holders = shortage->failure->memory.holders;
    for (unsigned i = 0; holders && i < holders->len; i++)
        if (is_pile(shortage, &g_array_index(holders, struct holder, i)))
            return &g_array_index(holders, struct holder, i);
    return NULL;
}

// More than starting CUDA reserves, which is addresses for all of the cards' and the host's memory.
static uint64_t addresses_to_start(const struct process *process, uint64_t host_bytes) {
    uint64_t bytes =
        host_bytes + (process->devices->len ? UINT64_C(64) << 30 : UINT64_C(512) << 30);
    FOR_EACH (const struct event, device, process->devices)
        bytes += read_event_device(device).memory;
    return 2 * bytes;
}

static struct finding *explain_host_side(const struct shortage *shortage) {
    const struct call *call = shortage->failure->call;
    const struct process *process = call_process(call);
    struct event note;
    struct note_host_memory host = {.address_limit = UINT64_MAX};
    const struct call *refusal = shortage->failure->memory.card_refusal;
    if (call_note_within(refusal ? refusal : call, NOTE_HOST_MEMORY, &note))
        host = read_note_host_memory(&note);
    uint64_t limit = host.address_limit;
    bool card_has_room = !shortage->total || shortage->free > shortage->asked + FULL_CARD_BYTES;

    uint64_t needed = shortage->asked && shortage->total
                          ? shortage->asked + FULL_CARD_BYTES
                          : addresses_to_start(process, host.available) + shortage->asked;
    bool hit_limit = limit != UINT64_MAX && card_has_room && host.addresses_in_use + needed > limit;
    bool has_sanitizer = !process->devices->len && process_library_named(process, "libasan");
    struct finding *finding = NULL;
    if (hit_limit || has_sanitizer || shortage->kind == MEMORY_RESERVED) {
        finding = finding_of_call(RULE_ADDRESS_SPACE, call,
                                  "%s ran out of virtual address space, not of GPU memory",
                                  called_as(call));
        finding_add(finding, "addresses in use: %s%s", text_bytes(host.addresses_in_use),
                    limit != UINT64_MAX
                        ? text_format(", of the %s that ulimit -v allows", text_bytes(limit))
                        : "");
        finding->fix = hit_limit ? "Lift the limit: ulimit -v unlimited. CUDA reserves far more "
                                   "addresses than it uses memory."
                       : has_sanitizer
                           ? "AddressSanitizer keeps the addresses that CUDA needs: set "
                             "ASAN_OPTIONS=protect_shadow_gap=0."
                           : "Reserve less, or release reservations with cuMemAddressFree.";
    } else if (shortage->kind == MEMORY_PINNED) {
        finding = finding_of_call(
            RULE_HOST_MEMORY, call,
            "%s could not get pinned host memory; the GPU's memory is not the problem",
            called_as(call));
        if (host.available)
            finding_add(finding, "available on the host: %s", text_bytes(host.available));
        finding->fix = "Pin less at a time (fewer loader workers, or pin_memory=False), or ask for "
                       "more host memory for the job.";
    }
    return finding;
}

// Whether the call came from a pool that will record a refusal of its own, if it gives up.
static bool is_a_pools_own(const struct failure *failure) {
    const struct process *process = call_process(failure->call);
    const struct library *caller = stack_caller(process, call_stack(failure->call));
    const GArray *holders = failure->memory.holders;
    for (unsigned i = 0; holders && i < holders->len; i++) {
        const struct holder *holder = &g_array_index(holders, struct holder, i);
        if (holder->pool && is_on_device(holder->kind) &&
            holder->site.function == failure->call->function &&
            stack_caller(process, holder->site.stack) == caller)
            return true;
    }
    return false;
}

static struct finding *explain_device_side(const struct shortage *shortage) {
    const struct call *call = shortage->failure->call;
    const struct holder *pile = find_pile(shortage);
    const char *name = called_as(call);
    bool card_has_room = pool_that_refused(call) && !shortage->failure->memory.card_refusal &&
                         shortage->free > shortage->asked + FULL_CARD_BYTES;
    if (shortage->others > shortage->total / 2 && shortage->asked < shortage->total &&
        !card_has_room) {
        struct finding *finding = finding_of_call(
            RULE_OOM_OTHER_PROCESS, call, "%s failed because other processes hold %s of GPU %d",
            name, text_bytes(shortage->others), shortage->device);
        finding->fix = "Choose a free GPU with CUDA_VISIBLE_DEVICES, or wait for those processes "
                       "or stop them; nvidia-smi lists them.";
        return finding;
    }

    struct finding *of_blocks = is_a_pools_own(shortage->failure)
                                    ? NULL
                                    : finding_of_piled_blocks(shortage->failure, shortage->asked);
    if (!of_blocks && !pile && pool_that_refused(call))
        of_blocks = finding_of_refusal(shortage->failure, shortage->asked);
    if (of_blocks)
        return of_blocks;
    if (pile) {
        const struct framework *pool = framework_of_stack(call_process(call), pile->site.stack);
        struct finding *finding = finding_of_call(
            RULE_LEAK, call, "%s failed because GPU %d was full, after %s %s", name,
            shortage->device,
            is_of_a_pool(pile) ? "a pool had kept growing in" : "memory had piled up from",
            mark_text(&pile->site));
        finding_add(finding, "%s there made %s that are still held: %s",
                    text_plural(pile->calls, "call"), text_plural(pile->count, "allocation"),
                    text_bytes(pile->bytes));
        finding->fix = pool ? pool->stop_leak
                       : !function_is_core(pile->site.function)
                           ? "Create one handle and reuse it, or destroy each when it is done with."
                           : "Free each buffer when it is done with, or allocate one and reuse it.";
        return finding;
    }
    if (!call_ran_out(call))
        return finding_of_call(
            RULE_OOM_DISGUISED, call,
            "%s failed because GPU %d was out of memory, not because of a bug in %s", name,
            shortage->device, call_library(call)->title);
    if (!shortage->asked || !shortage->total)
        return finding_of_call(RULE_OOM, call, "%s ran out of memory on GPU %d", name,
                               shortage->device);
    return finding_of_call(RULE_OOM, call, "%s asked for %s, and GPU %d had %s free", name,
                           text_bytes(shortage->asked), shortage->device,
                           text_bytes(shortage->free));
}

static const char *general_fix(const struct shortage *shortage, const struct framework *pool) {
    const struct call *call = shortage->failure->call;
    if (shortage->total && shortage->asked > shortage->total)
        return "That is more than the whole card. Check how the size is computed, or split the "
               "work.";
    const struct framework *refuser = framework_of_pool(pool_that_refused(call));
    if (refuser && (!pool || pool == refuser))
        return refuser->use_less;
    if (call_clause(call, CLAUSE_ALLOCATES) &&
        (!pool || framework_of_stack(call_process(call), call_stack(call)) == pool))
        return pool ? pool->use_less : "Free what is no longer needed, or work on smaller pieces.";
    if (pool)
        return text_format("%s allocates outside %s. Leave it room: %s", called_as(call),
                           pool->pool, pool->leave_room);
    return "Create handles before the large allocations, or leave a few hundred MiB free.";
}

// Libraries allocate through paths that are not recorded too; then only the full card shows.
static bool suggests_shortage(const struct failure *failure) {
    return failure->memory.total && failure->memory.free < FULL_CARD_BYTES &&
           call_status_means(failure->call, STATUS_MEANS_MAY_BE_SHORT_OF_MEMORY);
}

struct finding *explain_out_of_memory(const struct model *model, const struct failure *failure) {
    (void)model;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    struct shortage shortage = {.failure = failure, .kind = MEMORY_DEVICE, .other_names = names};
    find_request(&shortage);
    if ((!shortage.refusal && !suggests_shortage(failure)) ||
        call_clause(failure->call, CLAUSE_LAST_ERROR))
        return decline("no memory was refused, and the status does not fit a full card");
    measure(&shortage);
    struct finding *finding = shortage.refusal ? explain_host_side(&shortage) : NULL;
    // Before the driver has started, no GPU's memory has been asked for.
    if (!finding && !call_process(failure->call)->devices->len)
        return decline("the driver had not started");
    if (!finding)
        finding = explain_device_side(&shortage);
    if (!shortage.refusal)
        finding_add(finding,
                    "inferred from the full card: no allocation inside the call was seen to fail");
    if (shortage.asked && finding->rule != RULE_OOM && finding->rule != RULE_FRAGMENTATION)
        finding_add(finding, "asked for: %s (%s bytes)", text_bytes(shortage.asked),
                    text_count(shortage.asked));
    if (shortage.total)
        finding_add(finding, "free on GPU %d: %s of %s", shortage.device, text_bytes(shortage.free),
                    text_bytes(shortage.total));
    if (is_on_device(shortage.kind))
        finding_add_gpu(finding, shortage.device);
    FOR_EACH (const struct event, event, finding->process->events)
        if (event->kind == EVENT_MEMORY_LIMIT &&
            read_event_memory_limit(event).device == (uint64_t)shortage.device)
            finding_add(finding, "--limit-memory made the card this small");
    const struct framework *pool = add_holders(finding, &shortage);
    const char *empty_cache =
        is_on_device(shortage.kind) ? finding_add_pools(finding, failure, shortage.asked) : NULL;
    if (names->len && is_on_device(shortage.kind))
        finding_add(finding, "other processes hold %s: %s", text_bytes(shortage.others),
                    text_list(names, MOST_PROCESSES));
    if (!*finding->fix)
        finding->fix = empty_cache ? empty_cache : general_fix(&shortage, pool);
    return finding;
}

// A pool with a fixed size or a cap refuses a request by itself. Unless its blocks are recorded, no
// call fails.
void examine_pools(const struct model *model, const struct state *state, GPtrArray *findings) {
    const struct process *process = state->process;
    const struct event *exception = NULL;
    FOR_EACH (const struct event, event, process->events)
        if (event->kind == EVENT_EXCEPTION &&
            read_event_exception(event).topics & TOPIC_OUT_OF_MEMORY &&
            !is_hosts_shortage(read_event_exception(event).type))
            exception = event;
    if (!exception || state->tracks_in_gap->len || !failure_mattered(model, process) ||
        fatal_failure(state) || has_faulted(state)) {
        decline(exception ? "something else explains the exception"
                          : "no exception said that memory ran out");
        return;
    }
    // The pool may have given its memory back on the way out.
    const struct framework *pool = NULL;
    FOR_EACH_VALUE (const struct holder, holder, state->memory.holders.by_site.all)
        if (!pool && !holder->pool)
            pool = framework_of_stack(process, holder->site.stack);
    if (!pool) {
        decline("no pool had allocated whose refusals are not recorded");
        return;
    }
    struct finding *finding = finding_new(RULE_OOM, process, exception->time_ns,
                                          "%s ran out of memory within its own limit", pool->pool);
    finding->stack = read_event_exception(exception).stack;
    finding_add(finding,
                "inferred from the uncaught %s, which says that memory ran out; no call to CUDA "
                "was refused",
                read_event_exception(exception).type);
    finding_add(finding, "at its peak this process held %s, reached in %s",
                text_bytes(memory_peak_bytes(&state->memory)), mark_text(&state->memory.peak));
    finding->fix = pool->use_less;
    g_ptr_array_add(findings, finding);
}
