/*
 * What the recorder needs to know of the processor that it runs on, apart from its stack frames,
 * which are in frame.h. Each processor's file defines the same names.
 */
#ifndef RECORDER_MACHINE_H
#define RECORDER_MACHINE_H

#if defined(__x86_64__)
#include "recorder/machine_x86_64.h"
#elif defined(__aarch64__)
#include "recorder/machine_aarch64.h"
#else
#error "whymem runs on x86-64 and arm64"
#endif

#endif
