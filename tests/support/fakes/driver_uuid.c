/* The fake driver's UUIDs. A GPU's last byte is its number in the machine, which the Nth entry of
 * CUDA_VISIBLE_DEVICES gives for device N. With FAKE_MIG=1 each device is a MIG instance. */
#include "driver.h"

static CUresult write_uuid(CUuuid *uuid, CUdevice device, char first)
{
    const char *entry = getenv("CUDA_VISIBLE_DEVICES");
    for (int i = 0; entry && i < device; i++) {
        entry = strchr(entry, ',');
        REQUIRE(entry++, INVALID_DEVICE);
    }
    long number = device;
    if (entry) {
        size_t length = strcspn(entry, ",");
        REQUIRE(length, INVALID_DEVICE);
        number = strtol(length > 2 ? entry + length - 2 : entry, NULL, 16);
    }
    memset(uuid, 0xab, sizeof *uuid);
    uuid->bytes[0] = first;
    uuid->bytes[15] = (char)number;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    ENTER(INIT);
    return write_uuid(uuid, device, 0);
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    ENTER(INIT);
    return write_uuid(uuid, device, getenv("FAKE_MIG") != NULL);
}
