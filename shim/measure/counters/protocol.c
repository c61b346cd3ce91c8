#include "measure/counters/protocol.h"

#include <dlfcn.h>
#include <string.h>

int name_gpu(void *driver, int device, char *uuid)
{
    /* They differ only for a MIG instance, for which the first gives the whole GPU's. */
    int (*of_whole)(uint8_t *, int) = dlsym(driver, "cuDeviceGetUuid");
    int (*of_own)(uint8_t *, int) = dlsym(driver, "cuDeviceGetUuid_v2");
    uint8_t whole[16];
    uint8_t own[16];
    int status = of_whole && of_own ? of_whole(whole, device) : 801; /* NOT_SUPPORTED */
    status = status ? status : of_own(own, device);
    *uuid = '\0';
    for (size_t i = 0; !status && i < sizeof own; i++) {
        const char *kind = memcmp(whole, own, sizeof own) == 0 ? "GPU-" : "MIG-";
        bool parted = i == 4 || i == 6 || i == 8 || i == 10;
        append(uuid, UUID_BYTES, "%s%02x", !i ? kind : parted ? "-" : "", own[i]);
    }
    return status;
}
