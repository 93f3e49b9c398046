/*
 * A pooled slice that has been released waits for reuse, and still points at its old buffer. That
 * ByteBuf is reused too, so the slice would seem to hold the memory of other code.
 */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_NETTY_VIEWS_H
#define INSPECTOR_RUNTIME_HOTSPOT_NETTY_VIEWS_H

#include "inspector/runtime/hotspot/jvm.h"

/* For the base class of such slices: the offset of an int that is odd once one is released. */
uint32_t netty_find_view_state(const struct jvm *jvm, uint64_t class, const char *name);

#endif
