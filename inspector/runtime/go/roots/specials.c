#include "inspector/runtime/go/roots/specials.h"

#include "inspector/runtime/go/heap/views.h"
#include "inspector/runtime/go/heap/visit.h"

/* The numbers of the kinds, in the order of enum go_special_kind. */
static const uint8_t *find_kinds(unsigned release)
{
    static const uint8_t old[] = {1, 0, 0, 2}, from_23[] = {1, 6, 2, 3}, from_25[] = {2, 7, 3, 4};
    return release >= 25 ? from_25 : release >= 23 ? from_23 : old;
}

void go_list_specials(struct go_heap *heap, go_special_list *out)
{
    struct go_state *go = heap->go;
    const uint8_t *kinds = find_kinds(go->program.release);
    uint64_t header = align_up(go->places[SPECIAL_KIND].offset + 1, 8);
    VECTOR_EACH (span, &go->spans->list) {
        uint64_t record = span->has_specials ? go_read(go, span->record, SPAN_SPECIALS) : 0;
        /* Each byte of a span may be a tiny object, with a few notes. */
        for (uint64_t count = 0;
             record && count < 64UL * span->slots && tracing_may_read(&heap->tracing, 4);
             count++, record = go_heap_word(heap, record)) {
            uint64_t kind = go_read(go, record, SPECIAL_KIND),
                     object = go_guess(&heap->tracing,
                                       span->start + go_read(go, record, SPECIAL_OFFSET));
            const uint8_t *known = kind && object ? memchr(kinds, (int)kind, GO_SAMPLE + 1) : NULL;
            if (known)
                VECTOR_PUSH(out, (struct go_special){(enum go_special_kind)(known - kinds), object,
                                                     record + header});
        }
    }
}

void go_mark_finalizers(struct go_heap *heap, const go_special_list *specials)
{
    tracing_begin_root(&heap->tracing, MANAGED_STATIC, "finalizers and cleanups");
    go_note_container(heap, UINT32_MAX,
                      "check whether the function that is given to SetFinalizer or AddCleanup "
                      "refers to its own object. Such an object is never freed.");
    VECTOR_EACH (special, specials) {
        /* From Go 1.26, a cleanup has a caller, the function and the argument. */
        uint64_t words = special->kind == GO_CLEANUP && heap->go->program.release >= 26 ? 3 : 1;
        for (uint64_t at = special->data;
             special->kind != GO_SAMPLE && at < special->data + 8 * words; at += 8)
            go_follow(heap, &heap->direct_slot, at, go_heap_word(heap, at));
    }
    tracing_search(&heap->tracing);
}

/* A block of the queue has two links, a count, and then its entries. */
enum { BLOCK_COUNT = 16, BLOCK_ENTRIES = 24, MAX_ENTRIES = 101 };
enum { ENTRY_OBJECT = 8, ENTRY_POINTER_TYPE = 32, ENTRY_BYTES = 40 };

struct queue {
    struct go_heap *heap;
    struct map seen;
};

static void follow_finalizable(struct go_heap *heap, uint64_t object, uint64_t pointer_type)
{
    uint64_t start;
    const struct go_span *span = go_find_slot(heap->go, object, &start);
    const struct go_view *view = go_view_in_interface(heap, pointer_type, false);
    struct go_slot slot = {.bare_label = heap->object_label, .last_label = heap->object_label};
    if (span && !tracing_is_marked(&heap->tracing, start + span->header_bytes))
        tracing_follow(&heap->tracing, go_relabel(heap, &slot, view ? view->number : 0), 0,
                       start + span->header_bytes);
}

static bool take_queue(void *context, uint64_t address, uint64_t block)
{
    struct queue *queue = context;
    struct go_heap *heap = queue->heap;
    struct go_program *program = &heap->go->program;
    (void)address;
    for (; block % 8 == 0 && block && !RANGE_FIND(&heap->go->arenas, block) &&
           !module_at(&go_snapshot(heap->go)->modules, block) &&
           map_get(&queue->seen, block) == MAP_ABSENT && tracing_may_read(&heap->tracing, 64);
         block = go_word(program, block)) {
        uint64_t count = go_number(program, block + BLOCK_COUNT, 4), entry = block + BLOCK_ENTRIES;
        /* An entry that has been run has lost its function and its object, but not its types. */
        if (count > MAX_ENTRIES || !go_module_of_type(program, go_word(program, entry + 24)))
            break;
        map_put(&queue->seen, block, 0);
        for (; count--; entry += ENTRY_BYTES) {
            if (!go_module_of_code(program, go_word(program, go_word(program, entry))))
                continue;
            follow_finalizable(heap, go_word(program, entry + ENTRY_OBJECT),
                               go_word(program, entry + ENTRY_POINTER_TYPE));
            go_follow(heap, &heap->direct_slot, entry, go_word(program, entry));
        }
    }
    return false;
}

void go_mark_finalizable(struct go_heap *heap, const go_special_list *specials)
{
    enum { POINTER_TYPE = 24 };
    struct tracing *tracing = &heap->tracing;
    tracing_begin_root(tracing, MANAGED_GARBAGE, "the queue of finalizers");
    go_note_container(heap, UINT32_MAX,
                      "These objects are garbage, and their finalizers are due. One goroutine runs "
                      "all finalizers, so a slow or blocked one holds up the rest. `threads` shows "
                      "what it does.");
    struct queue queue = {.heap = heap};
    go_find_global(&heap->go->program, take_queue, &queue);
    map_deinit(&queue.seen);
    tracing_search(tracing);
    tracing_begin_root(tracing, MANAGED_GARBAGE, "garbage with finalizers");
    go_note_container(heap, UINT32_MAX,
                      "These objects are garbage, and have finalizers. They need two collections, "
                      "and are never freed if they are part of a cycle.");
    VECTOR_EACH (special, specials)
        if (special->kind == GO_FINALIZER)
            follow_finalizable(heap, special->object,
                               go_heap_word(heap, special->data + POINTER_TYPE));
    tracing_search(tracing);
}
