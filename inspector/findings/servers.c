#include "inspector/findings/servers.h"

#include "symbols/dynamic.h"

static const struct {
    const char *export, *advice;
} servers[] = {
    {"PostgresMain",
     "This is PostgreSQL. Its shared memory is mostly shared_buffers, which each backend counts as "
     "far as it has touched it. The rest is in memory contexts, which `SELECT "
     "pg_log_backend_memory_contexts(PID)` writes to the log (version 14 or later)."},
    {"zmalloc_used_memory",
     "This is Redis, or a fork of it. `INFO memory` sets its data against what the allocator "
     "keeps, and `redis-cli --memkeys` finds the largest keys."},
    {"ngx_cycle",
     "This is nginx. A worker allocates for all of worker_connections when it starts, and the "
     "zones of the configuration are shared memory."},
};

const char *servers_advice(const struct snapshot *snapshot)
{
    for (size_t i = 0; i < ARRAY_SIZE(servers); i++)
        VECTOR_EACH (module, &snapshot->modules)
            if (dynamic_export(module, servers[i].export))
                return servers[i].advice;
    return NULL;
}
