// Works out the expressions of a call's contract.
#pragma once

#include "tracer/api/contract.h"
#include "tracer/read/call.h"

struct objects;

// Wide enough that sizes which wrapped in the program do not wrap here.
typedef __int128 value_t;

// For what was not recorded. Whatever depends on it is unknown too, and is never judged.
#define UNKNOWN ((value_t)((unsigned __int128)1 << 127))

value_t evaluate(const struct objects *objects, const struct call *call, uint32_t expression);

static inline value_t operand(const struct objects *objects, const struct call *call,
                              const struct clause *clause, unsigned index) {
    return evaluate(objects, call, clause->operands[index]);
}

// An address or handle; zero if it is unknown.
static inline uint64_t operand_word(const struct objects *objects, const struct call *call,
                                    const struct clause *clause, unsigned index) {
    return (uint64_t)operand(objects, call, clause, index);
}

static inline bool clause_applies(const struct objects *objects, const struct call *call,
                                  const struct clause *clause) {
    value_t when = clause->when ? evaluate(objects, call, clause->when) : 1;
    return when != UNKNOWN && when != 0;
}

static inline struct contract call_contract(const struct call *call) {
    int function = call_process(call)->description->built_in[call->index];
    return function < 0 ? (struct contract){0} : contracts[function];
}

#define FOR_EACH_CLAUSE(name, of)                                                                  \
    for (struct contract name##_rest = call_contract(of); name##_rest.count; name##_rest.count = 0) \
        for (const struct clause *name;                                                            \
             name##_rest.count-- &&                                                                \
             (name = &contract_clauses[contract_clause_lists[name##_rest.first++]]);)

// The first clause of a kind in the call's contract, or NULL.
const struct clause *call_clause(const struct call *call, enum clause_kind kind);
