// What a script has chosen for functions to do.

#include "tests/sim/sim.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

enum { MAX_ANSWERS = 64 };

static struct answer {
    char name[64];
    void *function;
} answers[MAX_ANSWERS];

// NULL gives the function back its usual behaviour.
void sim_answer(const char *name, void *function) {
    struct answer *answer = answers;
    while (*answer->name && strcmp(answer->name, name) != 0)
        answer++;
    snprintf(answer->name, sizeof answer->name, "%s", name);
    answer->function = function;
}

static long succeed(void) {
    return 0;
}

// `usual` is the function's own place to remember its simulation in.
void *sim_call(const char *name, void **usual) {
    for (const struct answer *answer = answers; *answer->name; answer++)
        if (answer->function && strcmp(answer->name, name) == 0)
            return answer->function;
    if (!*usual) {
        char own[128];
        snprintf(own, sizeof own, "sim_%s", name);
        void *found = dlsym(RTLD_DEFAULT, own);
        dlerror();
        *usual = found ? found : (void *)succeed;
    }
    return *usual;
}
