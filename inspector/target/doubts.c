#include "inspector/target/doubts.h"

static const struct {
    unsigned warned, approximate; /* topics */
    bool hides_pointers;
} effects[] = {
    [DOUBT_TORN] = {TOPIC_SNAPSHOT, TOPIC_SNAPSHOT, true},
    [DOUBT_MISSING] = {TOPIC_SNAPSHOT, TOPIC_SNAPSHOT, true},
    [DOUBT_UNSEARCHED] = {0, 0, false},
    [DOUBT_SNAPSHOT_NOTE] = {TOPIC_SNAPSHOT, 0, false},
    [DOUBT_DAMAGE] = {TOPIC_HEAP, TOPIC_HEAP, false},
    [DOUBT_PARTLY_WALKED] = {TOPIC_HEAP, TOPIC_HEAP, false},
    [DOUBT_BROKEN_FREE_LIST] = {TOPIC_HEAP, 0, true},
    [DOUBT_NOT_WALKED] = {TOPIC_LEDGER | TOPIC_HEAP_TOTALS | TOPIC_BLOCKS | TOPIC_OWNERS, 0, false},
    [DOUBT_RECORDED_BLOCKS] = {TOPIC_LEDGER | TOPIC_BLOCKS | TOPIC_OWNERS, 0, false},
    [DOUBT_DROPPED_BLOCKS] = {TOPIC_HEAP, TOPIC_SITES, false},
    [DOUBT_HEAP_NOTE] = {TOPIC_HEAP, 0, false},
    [DOUBT_GUESSED_HOLDERS] = {TOPIC_POINTERS, TOPIC_POINTERS, false},
    [DOUBT_HOLDERS_NOTE] = {TOPIC_POINTERS, 0, false},
    [DOUBT_MAYBE_HELD] = {TOPIC_LOSS, 0, false},
    [DOUBT_KERNEL_POINTERS] = {TOPIC_ALL_LOSS, 0, false},
    [DOUBT_UNWALKED_MEMORY] = {TOPIC_ALL_LOSS, 0, false},
};

/* Takes ownership of WARNING. */
static struct doubt *add(doubt_list *doubts, enum doubt_cause cause, char *warning)
{
    VECTOR_EACH (doubt, doubts) {
        if (doubt->cause == cause && (warning && doubt->warning ? !strcmp(warning, doubt->warning)
                                                                : warning == doubt->warning)) {
            free(warning);
            return doubt;
        }
    }
    VECTOR_PUSH(doubts, (struct doubt){cause, effects[cause].warned, .warning = warning});
    return &doubts->items[doubts->count - 1];
}

struct doubt *doubts_add(doubt_list *doubts, enum doubt_cause cause, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *warning = vformat_text(format, arguments);
    va_end(arguments);
    return add(doubts, cause, warning);
}

struct doubt *doubts_add_silent(doubt_list *doubts, enum doubt_cause cause)
{
    return add(doubts, cause, NULL);
}

void doubts_copy(doubt_list *doubts, const doubt_list *from)
{
    VECTOR_EACH (doubt, from)
        VECTOR_PUSH(doubts, (struct doubt){doubt->cause, doubt->topics, doubt->bytes,
                                           copy_optional(doubt->warning), doubt->remedy});
}

void doubts_deinit(doubt_list *doubts)
{
    VECTOR_EACH (doubt, doubts)
        free(doubt->warning);
    VECTOR_DEINIT(doubts);
}

bool doubts_have(const doubt_list *doubts, enum doubt_cause cause)
{
    VECTOR_EACH (doubt, doubts)
        if (doubt->cause == cause)
            return true;
    return false;
}

uint64_t doubts_bytes(const doubt_list *doubts, enum doubt_cause cause)
{
    uint64_t bytes = 0;
    VECTOR_EACH (doubt, doubts)
        bytes += doubt->cause == cause ? doubt->bytes : 0;
    return bytes;
}

bool doubts_make_approximate(const doubt_list *doubts, unsigned topics)
{
    VECTOR_EACH (doubt, doubts)
        if (effects[doubt->cause].approximate & topics)
            return true;
    return false;
}

bool doubts_allow_loss(const doubt_list *doubts)
{
    VECTOR_EACH (doubt, doubts)
        if (effects[doubt->cause].hides_pointers)
            return false;
    return true;
}

const char *doubts_remedy(const doubt_list *doubts)
{
    VECTOR_EACH (doubt, doubts)
        if (doubt->remedy)
            return doubt->remedy;
    return NULL;
}

void doubts_warn(const doubt_list *doubts, unsigned topics, const char *prefix,
                 string_list *warnings)
{
    VECTOR_EACH (doubt, doubts) {
        AUTO_FREE char *warning = doubt->warning && (doubt->topics & topics)
                                      ? concat(prefix, doubt->warning, NULL)
                                      : NULL;
        if (warning)
            string_list_merge(warnings, &(string_list){&warning, 1, 1});
    }
}
