/* What goroutines wait for, and since when. */
#ifndef INSPECTOR_RUNTIME_GO_WAITS_H
#define INSPECTOR_RUNTIME_GO_WAITS_H

#include "inspector/runtime/go/go.h"

struct go_waits {
    struct go_state *go;
    uint64_t reasons; /* the runtime's array of their texts, or 0 */
    uint64_t now;     /* by the runtime's own clock, or a little earlier; 0 if unknown */
    const char *texts[256];
};

void go_waits_read(struct go_state *go, struct go_waits *out);

/* Such as "chan receive". It lives as long as the runtime's instance. */
const char *go_wait_reason(struct go_waits *waits, uint64_t goroutine);

/* In nanoseconds. The runtime notes the time only at the first collection that sees the wait, so
 * this is a lower bound, and 0 before that. */
uint64_t go_wait_time(const struct go_waits *waits, uint64_t goroutine);

#endif
