#include "inspector/findings/servers.h"

#include "symbols/dynamic.h"

static const struct server {
    const char *export, *advice;
    struct range block_sizes; /* that the fact is about */
    const char *fact;
} servers[] = {
    {"PostgresMain",
     .advice = "This is PostgreSQL. Its shared memory is mostly shared_buffers, which each backend "
               "counts as "
               "far as it has touched it. The rest is in memory contexts, which `SELECT "
               "pg_log_backend_memory_contexts(PID)` writes to the log (version 14 or later)."},
    {"zmalloc_used_memory",
     "This is Redis, or a fork of it. `INFO memory` sets its data against what the allocator "
     "keeps, and `redis-cli --memkeys` finds the largest keys.",
     {16 * KIB, 20 * KIB + 1},
     "Blocks of this size are most likely the output buffers of clients or replicas. `CLIENT LIST` "
     "shows each one's as omem, and client-output-buffer-limit limits them."},
    {"ngx_cycle",
     .advice =
         "This is nginx. A worker allocates for all of worker_connections when it starts, and the "
         "zones of the configuration are shared memory."},
};

static const struct server *find_server(const struct snapshot *snapshot)
{
    for (size_t i = 0; i < ARRAY_SIZE(servers); i++)
        VECTOR_EACH (module, &snapshot->modules)
            if (dynamic_export(module, servers[i].export))
                return &servers[i];
    return NULL;
}

const char *servers_advice(const struct snapshot *snapshot)
{
    const struct server *server = find_server(snapshot);
    return server ? server->advice : NULL;
}

const char *servers_explain(const struct snapshot *snapshot, struct range *block_sizes)
{
    const struct server *server = find_server(snapshot);
    *block_sizes = server ? server->block_sizes : (struct range){0};
    return server ? server->fact : NULL;
}
