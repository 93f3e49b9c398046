#include "inspector/runtime/hotspot/collectors/cms.h"

enum { SMALL_LISTS = 257, MAX_CHUNKS = 1 << 24 };

struct walk {
    const struct hotspot *vm;
    struct range whole;
    range_list *out;
    uint64_t bytes;
};

static bool add_chunk(struct walk *walk, uint64_t chunk, uint64_t words)
{
    if (!range_contains(walk->whole, chunk) || !words || words > (walk->whole.end - chunk) / 8 ||
        walk->bytes > range_size(walk->whole) || walk->out->count >= MAX_CHUNKS)
        return false;
    VECTOR_PUSH(walk->out, (struct range){chunk, chunk + 8 * words});
    walk->bytes += 8 * words;
    return true;
}

/* A list has chunks of one size, and begins with the address of the first. */
static bool add_list(struct walk *walk, uint64_t list)
{
    const struct hotspot *vm = walk->vm;
    uint64_t words = hotspot_read(vm, list, VM_CMS_LIST_WORDS);
    for (uint64_t chunk = memory_word(vm->memory, list); chunk;
         chunk = hotspot_read(vm, chunk, VM_CMS_NEXT))
        if (!add_chunk(walk, chunk, words))
            return false;
    return true;
}

/* The lists of large chunks form a binary tree, whose links are not exported. The root follows two
 * counters. Each list is followed by its parent and its two children. */
static bool add_tree(struct walk *walk, uint64_t tree)
{
    const struct hotspot *vm = walk->vm;
    VECTOR(uint64_t) pending = {0};
    bool is_right = true;
    VECTOR_PUSH(&pending,
                memory_word(vm->memory, tree + hotspot_value(vm, VM_CMS_TREE_WORDS) + 16));
    while (is_right && pending.count) {
        uint64_t list = pending.items[--pending.count];
        uint64_t links = list + hotspot_value(vm, VM_CMS_LIST_SIZE);
        if (!list)
            continue;
        is_right = memory_word(vm->memory, list) && add_list(walk, list);
        VECTOR_PUSH(&pending, memory_word(vm->memory, links + 8));
        VECTOR_PUSH(&pending, memory_word(vm->memory, links + 16));
    }
    VECTOR_DEINIT(&pending);
    return is_right;
}

bool cms_find_free(const struct hotspot *vm, uint64_t space, struct range whole, range_list *out)
{
    struct walk walk = {vm, whole, out, 0};
    uint64_t tree = hotspot_read(vm, space, VM_CMS_TREE);
    if (!tree || !add_tree(&walk, tree) ||
        walk.bytes != 8 * hotspot_read(vm, tree, VM_CMS_TREE_WORDS))
        return false;
    uint64_t lists = space + hotspot_value(vm, VM_CMS_LISTS);
    for (uint64_t i = 0; i < SMALL_LISTS; i++)
        if (!add_list(&walk, lists + i * hotspot_value(vm, VM_CMS_LIST_SIZE)))
            return false;
    /* The smallest objects are cut from one block, whose record begins with its address. */
    uint64_t block = space + hotspot_value(vm, VM_CMS_BLOCK);
    uint64_t words = hotspot_read(vm, block, VM_CMS_BLOCK_WORDS);
    if (words && !add_chunk(&walk, memory_word(vm->memory, block), words))
        return false;
    range_list_normalize(out);
    return range_list_overlap(out, whole) == walk.bytes;
}
