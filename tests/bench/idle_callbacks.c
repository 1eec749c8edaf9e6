// The least that a tool built on CUPTI's callbacks could cost: it asks for all, and does nothing.
// The driver loads it through CUDA_INJECTION64_PATH.

#include <cupti.h>
#include <stdlib.h>

static void do_nothing(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId function,
                       const void *call) {
    (void)unused, (void)domain, (void)function, (void)call;
}

int InitializeInjection(void) {
    const CUpti_CallbackDomain domains[] = {CUPTI_CB_DOMAIN_DRIVER_API,
                                            CUPTI_CB_DOMAIN_RUNTIME_API};
    CUpti_SubscriberHandle subscriber;
    if (cuptiSubscribe(&subscriber, do_nothing, NULL) != CUPTI_SUCCESS)
        abort();
    for (size_t i = 0; i < sizeof domains / sizeof *domains; i++)
        if (cuptiEnableDomain(1, subscriber, domains[i]) != CUPTI_SUCCESS)
            abort();
    return 1;
}
