#include "analyzers/machine/gpus.h"

#include <dlfcn.h>
#include <stddef.h>

struct gpus gpus_of_this_machine(void) {
    struct gpus gpus = {0};
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int (*get_version)(unsigned *) = driver ? dlsym(driver, "cuDriverGetVersion") : NULL;
    int (*initialise)(unsigned) = driver ? dlsym(driver, "cuInit") : NULL;
    int (*get_capability)(unsigned *, unsigned *, int) =
        driver ? dlsym(driver, "cuDeviceComputeCapability") : NULL;
    if (!get_version || !initialise || !get_capability || get_version(&gpus.driver_version) ||
        initialise(0))
        return gpus;
    unsigned major;
    unsigned minor;
    for (int device = 0;
         gpus.count < MAX_ARCHITECTURES && get_capability(&major, &minor, device) == 0; device++) {
        unsigned at = 0;
        while (at < gpus.count && gpus.architectures[at] != major * 10 + minor)
            at++;
        gpus.architectures[at] = major * 10 + minor;
        gpus.count += at == gpus.count;
    }
    return gpus;
}
