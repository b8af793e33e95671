/* What a test can make the emulated GPU do. */
#ifndef SHG_EMULATOR_CONTROLS_H
#define SHG_EMULATOR_CONTROLS_H

#include "device/device.h"

SHG_BEGIN_DECLS

/* Every rank calls this. Where `here` is set, it queues a kernel that faults: later work is
 * dropped, and every call fails once the host has learnt of it. */
void emulator_fault(bool here);
/* Clears the fault, as a new process would. */
void emulator_reset(void);

/* The stand-in for cuDNN has no method for a larger dilation. */
enum { EMULATOR_CUDNN_MAX_DILATION = 8 };

SHG_END_DECLS

#endif
