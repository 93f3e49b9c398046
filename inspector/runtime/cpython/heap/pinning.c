/* An arena goes back to the kernel only when its last block is freed, so a few objects can keep a
 * lot of free memory. */
#include "base/units.h"
#include "inspector/runtime/cpython/heap/heap.h"
#include "inspector/runtime/cpython/heap/search.h"

enum { SPARSE_SHARE = 4, NOTABLE_BYTES = 4 << 20, MAX_NAMED = 2 };

/* The objects of one root in the sparse arenas. */
struct pinner {
    uint32_t root, arenas;
    uint64_t objects;
    uint32_t top_group; /* the one with most of those objects */
};

static bool is_sparse(const struct arena *arena)
{
    return arena->used_bytes < range_size(arena->range) / SPARSE_SHARE;
}

static int compare_pinners(const void *left, const void *right)
{
    const struct pinner *first = left, *second = right;
    int order = COMPARE(second->arenas, first->arenas);
    order = order ? order : COMPARE(second->objects, first->objects);
    return order ? order : COMPARE(first->root, second->root);
}

/* OUT has an entry for each step. */
static void count_pinners(const struct python_heap *heap, struct pinner *out)
{
    const struct tracing *tracing = &heap->tracing;
    AUTO_FREE uint32_t *by_group = xcalloc(tracing->groups.count, sizeof *by_group);
    CLEANUP(map_deinit) struct map pairs = {0};
    VECTOR_EACH (entry, &tracing->queue) {
        const struct pool *pool = pymalloc_at(heap->pymalloc, (uint64_t)entry->word * 8);
        if (!pool || !entry->way || !is_sparse(&heap->pymalloc->arenas.items[pool->arena]))
            continue;
        uint32_t root =
            tracing->base.steps.items[tracing->groups.items[entry->way].marked.step].root;
        struct pinner *pinner = &out[root];
        size_t known = pairs.count;
        map_put(&pairs, (uint64_t)root << 32 | pool->arena, 0);
        pinner->root = root;
        pinner->arenas += pairs.count > known;
        pinner->objects++;
        if (++by_group[entry->way] > by_group[pinner->top_group])
            pinner->top_group = entry->way;
    }
}

void python_explain_free_space(const struct managed_heap *managed, string_list *detail)
{
    const struct python_heap *heap = (const struct python_heap *)managed;
    uint64_t sparse = 0, free_bytes = 0;
    VECTOR_EACH (arena, &heap->pymalloc->arenas) {
        sparse += is_sparse(arena);
        free_bytes += is_sparse(arena) ? range_size(arena->range) - arena->used_bytes : 0;
    }
    if (free_bytes < NOTABLE_BYTES)
        return;
    string_list_add(detail,
                    "%s is free in %s that are less than a quarter full. Python gives an arena "
                    "back only when its last object is freed.",
                    units_size(free_bytes).text, units_of(sparse, "arena").text);
    AUTO_FREE struct pinner *pinners = xcalloc(managed->steps.count, sizeof *pinners);
    count_pinners(heap, pinners);
    qsort(pinners, managed->steps.count, sizeof *pinners, compare_pinners);
    for (size_t i = 0; i < MIN(MAX_NAMED, managed->steps.count) && pinners[i].arenas &&
                       (!i || pinners[i].arenas >= sparse / 4);
         i++)
        string_list_add(detail, "%s keeps %s of them, with %s; the most common is %s.",
                        managed->steps.items[pinners[i].root].label,
                        units_count(pinners[i].arenas).text,
                        units_of(pinners[i].objects, "object").text,
                        heap->tracing.groups.items[pinners[i].top_group].type->name);
}
