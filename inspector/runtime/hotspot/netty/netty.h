/* Netty's pools of buffers. A copy of Netty may have any prefix before its packages. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_NETTY_NETTY_H
#define INSPECTOR_RUNTIME_HOTSPOT_NETTY_NETTY_H

#include "inspector/runtime/hotspot/heap/holders.h"

/* Fills in the pools of a heap that has been marked. It leaves out chunks that fail its checks. */
void netty_find_pools(struct holders *holders);

/* These judge a method by its full name. */
enum pool_frame netty_judge_frame(const char *function);
bool netty_is_plumbing(const char *function); /* it only passes on a request for a buffer */

#endif
