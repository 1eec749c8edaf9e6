// Works out the expressions of a call's contract.
#pragma once

#include "tracer/api/contract.h"
#include "tracer/read/call.h"

struct objects;

// Wide enough that sizes which wrapped in the program do not wrap here.
typedef __int128 value_t;

// For what was not recorded. Whatever depends on it is unknown too, and is never judged.
#define UNKNOWN ((value_t)((unsigned __int128)1 << 127))

static inline value_t read_integer(const uint8_t *bytes, const struct expression *node) {
    int64_t integer = api_read_integer(bytes, node->size, node->is_signed);
    return node->is_signed ? (value_t)integer : (value_t)(uint64_t)integer;
}

// Most expressions are a constant or an argument, and these need no call.
static inline bool is_leaf(const struct expression *node) {
    return node->operation <= OP_ARGUMENT;
}

static inline value_t leaf_value(const struct call *call, const struct expression *node) {
    if (node->operation == OP_ARGUMENT)
        return read_integer(call->args + node->value, node);
    return node->operation == OP_CONSTANT ? node->value : UNKNOWN;
}

value_t evaluate_operation(const struct objects *objects, const struct call *call,
                           const struct expression *node);

// `objects` may be NULL for an expression that is about the call alone.
static inline value_t evaluate(const struct objects *objects, const struct call *call,
                               uint32_t expression) {
    const struct expression *node = &contract_expressions[expression];
    return is_leaf(node) ? leaf_value(call, node) : evaluate_operation(objects, call, node);
}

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
    for (struct contract name##_rest = call_contract(of); name##_rest.count;                       \
         name##_rest.count = 0)                                                                    \
        for (const struct clause *name;                                                            \
             name##_rest.count-- &&                                                                \
             (name = &contract_clauses[contract_clause_lists[name##_rest.first++]]);)

static inline bool call_has_clause(const struct call *call, enum clause_kind kind) {
    return call_contract(call).kinds >> kind & 1;
}

// The first clause of a kind in the call's contract, or NULL.
const struct clause *call_clause(const struct call *call, enum clause_kind kind);
