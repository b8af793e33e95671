/* A device that runs the CPU's kernels but behaves as a GPU does. The host cannot follow its
 * pointers, new memory holds NaNs, and recorded work does not run until the recording ends. */
#ifndef SHG_TESTS_FAKE_DEVICE_H
#define SHG_TESTS_FAKE_DEVICE_H

#include "device/device.h"

/* Ranks of the first share one device, so their traffic is staged. Those of the second have one
 * each, and a stand-in for NCCL. */
extern const shg_backend fake_backend, fake_linked_backend;

/* As if a kernel had faulted: the device does no more work, and the host learns of it only when it
 * next allocates or waits. */
void fake_fault(shg_device *device);

/* The back end that SHG_TEST_DEVICE names: cpu (the default), fake, fake-linked or cuda. */
const shg_backend *test_backend(void);
/* Turns cuda into cpu for the rest of the program, for tests that hold only of the CPU's kernels.
 */
void keep_off_gpu(void);

#endif
