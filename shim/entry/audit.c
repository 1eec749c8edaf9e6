// The loader's audit interface (rtld-audit(7)): every search, load and unload.
//
// A GPU library's dynamic symbols are pointed at thunks as soon as it is mapped, before anything
// is bound to it. Every way of binding then lands there, and no symbol appears that the library
// lacks. There is no la_symbind here, so the loader adds nothing to calls.

#include "shim/base/catalog.h"
#include "shim/base/environment.h"
#include "shim/base/process.h"
#include "shim/entry/libc_hooks.h"
#include "shim/entry/nvtx.h"
#include "shim/evidence/driver.h"
#include "shim/evidence/python_exception.h"
#include "shim/intercept/binding.h"
#include "shim/modes/modes.h"
#include "shim/pools/adapters.h"
#include "shim/progress/profiler.h"
#include "shim/progress/progress.h"
#include "shim/stacks/autograd.h"
#include "shim/stacks/native_stack.h"
#include "shim/stacks/stack.h"

#include "shim/stacks/python.h"

#include "shim/entry/static_tls.h"
#include "shim/intercept/thread.h"

#define EXPORTED __attribute__((visibility("default")))

static bool is_on, has_started;

// The loader sets a cookie to the link map; la_objopen replaces it.
static struct object *object_of(uintptr_t cookie) {
    return cookie - (uintptr_t)objects < sizeof objects ? (struct object *)cookie : NULL;
}

EXPORTED unsigned la_version(unsigned version) {
    is_on = process_start();
    if (is_on) {
        environment_configure();
        static_tls_configure();
        simulation_configure();
        progress_configure();

        cupti_configure();
        inspection_configure();
        lttng_configure();
    }
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

EXPORTED char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag) {
    const struct object *asker = object_of(*cookie);
    if (is_on && !thread_is_quiet())
        CATALOG(event_search, .asker = asker ? asker->id : 0, .source = flag, .path = name);
    return (char *)name;
}

static void recognise(struct object *object) {
    unsigned major;
    const char *name = *object->soname ? object->soname : object->map->l_name;
    object->is_gpu_library = library_of_file(name, &object->library, &major);
    if (!object->is_gpu_library)
        return;
    object->major = api_nearest_major(api_built_in, object->library, major);
    object->is_described_release = object->major == major;
}

EXPORTED unsigned la_objopen(struct link_map *map, Lmid_t lmid, uintptr_t *cookie) {
    struct object *object = is_on ? object_add(map) : NULL;
    if (!object)
        return 0;
    *cookie = (uintptr_t)object;
    native_stack_forget(object->start, object->end);
    recognise(object);
    if (!thread_is_quiet())
        catalog_add_object(object);
    if (lmid == LM_ID_BASE) {
        if (!has_started)
            static_tls_loaded(object);

        hook_libc(object);
        python_loaded(object);
    }
    nvtx_loaded(object);
    autograd_loaded(object);
    pytorch_pool_loaded(object);
    cupy_pool_loaded(object);
    profiler_loaded(object);
    if (object->is_gpu_library) {
        process_raise_worth(WORTH_IF_IT_FAILS);
        bindings_wrap_library(object);
    }
    // An import is the one sure time at which a program that uses the GPU holds Python's lock.
    python_watch_exceptions();
    return 0;
}

// The first time, the program's own libraries are all there, and none of its code has run.
EXPORTED void la_activity(uintptr_t *cookie, unsigned flag) {
    if (has_started || flag != LA_ACT_CONSISTENT || !object_count || object_of(*cookie) != objects)
        return;
    has_started = true;
    environment_hide_added();
}

EXPORTED void la_preinit(uintptr_t *cookie) {
    (void)cookie;
    if (!is_on)
        return;
    has_started = true;
    register_with_libc();
    process_reach_main();
}

EXPORTED unsigned la_objclose(uintptr_t *cookie) {
    struct object *object = object_of(*cookie);
    // At exit the loader reports every object, and unmaps none.
    if (!object || process_is_exiting())
        return 0;
    catalog_remove_object(object);
    python_unloaded(object);
    driver_unloaded(object);
    native_stack_forget(object->start, object->end);
    if (object->is_in_a_stack)
        stack_retire_code(object->start, object->end);
    object->map = NULL;
    return 0;
}
