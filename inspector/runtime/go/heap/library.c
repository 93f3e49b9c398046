#include "inspector/runtime/go/heap/library.h"

#include <fnmatch.h>

#include "base/common.h"

const char go_map_advice[] = "look for code that adds to this map and never deletes, or give it a "
                             "size limit. A map keeps its buckets after a delete, so copy it to a "
                             "new one if it was once much larger.";
const char go_slice_advice[] =
    "look for code that appends to this slice and never removes, or give it a size limit. "
    "Elements that are cut off by reslicing stay alive until they are cleared.";
const char go_buffer_advice[] = "look for code that appends to this buffer and never replaces it. "
                                "Reset and [:0] keep the whole array.";
const char go_channel_advice[] = "find out why this channel is filled faster than it is read, or "
                                 "give it a smaller buffer.";
const char go_small_part_advice[] =
    "copy the part that is needed, as strings.Clone and slices.Clone do. Most of these slices or "
    "strings are a small part of a larger array, and each keeps the whole array alive.";
const char go_context_advice[] =
    "call the cancel function of each context from WithCancel, WithTimeout or WithDeadline, "
    "usually with defer. Until then, its parent and its timer keep it.";
const char go_mapping_advice[] = "call Munmap on each slice that Mmap has returned. The collector "
                                 "never does that, and nothing else refers to these mappings.";

static const char sync_map_advice[] =
    "look for code that stores into this sync.Map and never deletes, or give it a size limit.";
static const char pool_advice[] = "put only buffers of a limited size back into this sync.Pool. It "
                                  "is emptied only by two collections in a row.";

static const struct go_rule rules[] = {
    {"list.Element", "Value", "element",
     .advice = "look for code that pushes to this list and never calls Remove, or give it a size "
               "limit."},
    {"ring.Ring", "Value", .noun = "element"},
    {.type = "list.@(Element|List)"},
    {.type = "ring.Ring"},
    {.type = "sync.Map"},
    {"@(sync|concurrent).entry\\[*", "key", "key", .advice = sync_map_advice},
    {"@(sync|concurrent).entry\\[*", "value", "value", .advice = sync_map_advice},
    {"sync.Pool", .advice = pool_advice},
    {"sync.poolLocalInternal", "private", "pooled object", .advice = pool_advice},
    {"sync.eface", "val", "pooled object", .advice = pool_advice},
    {.type = "@(sync|concurrent).@(HashTrieMap|indirect|entry|node|readOnly|pool)*"},
    {.type = "atomic.@(Value|Pointer?*)"},
    {.type = "@(bytes.Buffer|strings.Builder)"},
    {"context.cancelCtx", "children", .is_shown = true, .advice = go_context_advice},
    {"context.@(cancelCtx|timerCtx|afterFuncCtx)", "@(cancelCtx|Context)", .is_shown = false},
    {"context.valueCtx", "Context", .is_shown = true,
     .advice = "look for a loop that wraps its context again on each round. Each context keeps "
               "all of its parents, with their values."},
    {.type = "http.@(ServeMux|muxEntry|routingNode|mapping?*|entry?*)"},
    {"time.@(Timer|Ticker)", .field = "r"},
    {.type = "time.runtimeTimer"},
    {.type = "maps.@(table|groupsReference)"},
    {.type = "runtime.[a-z_]*"},
};

bool go_is_internal_type(const char *type)
{
    return fnmatch("?(?)@(maps.table|list.Element|sync.@(entry|indirect|readOnly|pool)*|runtime.[a-"
                   "z]*)",
                   type, FNM_EXTMATCH) == 0;
}

const struct go_rule *go_rule_for_field(const char *type, const char *field)
{
    for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
        if (fnmatch(rules[i].type, type, FNM_EXTMATCH) == 0 &&
            (!rules[i].field || fnmatch(rules[i].field, field, FNM_EXTMATCH) == 0))
            return &rules[i];
    return NULL;
}

const char *go_advise_on_global(const char *name)
{
    if (starts_with(name, "runtime/cgo."))
        return "call Delete on each cgo.Handle when the C code is done with it.";
    /* Nothing else that these packages initialize holds much. */
    return fnmatch("@(syscall|*golang.org/x/sys/unix).@(mapper|init)", name, FNM_EXTMATCH) == 0
               ? go_mapping_advice
               : NULL;
}

const char *go_advise_on_wait(const char *reason, const char *function)
{
    static const struct {
        const char *reason, *function, *advice;
    } waits[] = {
        {"*", "net/http.(\\*persistConn).*",
         "read and close the Body of each HTTP response, and share one http.Transport. Each open "
         "connection has two such goroutines."},
        {"*", "database/sql.(\\*@(Rows|Tx)).awaitDone",
         "close each sql.Rows, and commit or roll back each transaction."},
        {"*", "database/sql.(\\*DB).*", "call sql.Open once, and share the sql.DB."},
        {"*", "context.*", go_context_advice},
        {"*nil chan*", "*", "find out why their channel is nil. Such a wait never ends."},
        {"chan send*", "*",
         "find out why nothing receives what they send, as after a timeout or an early return. "
         "Give the channel a buffer, or send in a select that also waits for ctx.Done()."},
        {"chan receive*", "*",
         "find out why nothing sends on their channel or closes it. Close it when the work is "
         "done, or receive in a select that also waits for ctx.Done()."},
        {"select*", "*",
         "find out why no case of their select becomes ready. Cancel their context, or close the "
         "channel that tells them to stop."},
        {"@(sync.|semacquire)*", "*",
         "find out what keeps the lock, or never calls Done or Signal. `threads` shows what the "
         "other goroutines do."},
        {"IO wait", "*",
         "close connections that are no longer used, and give reads a deadline. An http.Server "
         "has ReadTimeout and IdleTimeout for that."},
        {"sleep", "*", "give their loop a way to end, such as a context."},
        {"runnable", "*", "limit how many are started. They are started faster than they can run."},
    };
    for (size_t i = 0; i < ARRAY_SIZE(waits); i++)
        if (fnmatch(waits[i].reason, reason, FNM_EXTMATCH) == 0 &&
            fnmatch(waits[i].function, function, FNM_EXTMATCH) == 0)
            return waits[i].advice;
    return "find out why what they wait for does not come. Give that wait a timeout, or limit how "
           "many are started.";
}
