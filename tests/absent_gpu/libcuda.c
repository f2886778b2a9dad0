/* Stands in for CUDA's driver, which numbers the second of two cards first. */
#include <string.h>

int cuInit(unsigned flags) { return 0; }

int cuDeviceGet(int *device, int number) {
    *device = number;
    return number > 1;
}

int cuCtxGetDevice(int *device) { return *device = 0; }

int cuDeviceGetUuid(char *uuid, int device) {
    memset(uuid, device ? 0xaa : 0xbb, 16);
    return 0;
}
