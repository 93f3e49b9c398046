/* The index of blocks, with allocators that are not glibc's, against a plain list of their blocks.
 */
#include "inspector/heap/heap.h"
#include "tests/unit/unit.h"

enum { RUNS = 300, MAX_SLOTS = 700, SINGLES = 50 };

static range_list expected;
static uint64_t bitmaps[RUNS][(MAX_SLOTS + 63) / 64];

/* Runs without headers, side by side, in no order. The slot sizes need not be powers of two. */
static struct error *walk_slabs(struct heap *heap, const struct heap_request *request, void **state)
{
    static const uint32_t sizes[] = {8, 16, 24, 48, 56, 1280, 14336};
    (void)request, (void)state;
    unsigned seed = 1;
    uint64_t address = GIB + 8;
    uint32_t arena = heap_add_arena(heap, xstrdup("slabs"), true);
    struct heap_run runs[RUNS];
    for (size_t i = 0; i < RUNS; i++) {
        uint32_t size = sizes[i % ARRAY_SIZE(sizes)];
        uint64_t start = address, slots = 1 + (uint64_t)rand_r(&seed) % MAX_SLOTS;
        for (uint64_t slot = 0; slot < slots; slot++, address += size) {
            if (i % 10 && rand_r(&seed) % 3) {
                bitmap_set(bitmaps[i], slot);
                VECTOR_PUSH(&expected, (struct range){address, address + size});
            }
        }
        runs[i] = (struct heap_run){{start, address}, bitmaps[i], size, .arena = arena};
    }
    for (size_t i = RUNS; i-- > 0;)
        VECTOR_PUSH(&heap->runs, runs[i]);
    return NULL;
}

static struct error *walk_large(struct heap *heap, const struct heap_request *request, void **state)
{
    (void)request, (void)state;
    uint32_t arena = heap_add_arena(heap, xstrdup("large"), false);
    for (uint64_t i = 1; i <= SINGLES; i++) {
        struct range block = {i * MIB, i * MIB + 8 * i};
        VECTOR_PUSH(&heap->singles, (struct heap_single){block, arena});
        VECTOR_PUSH(&expected, block);
    }
    return NULL;
}

static bool is_expected(uint64_t address)
{
    VECTOR_EACH (block, &expected)
        if (range_contains(*block, address))
            return true;
    return false;
}

TEST(two_allocators_share_one_index)
{
    static const struct allocator slabs = {"slabs", .walk = walk_slabs};
    static const struct allocator large = {"large", .walk = walk_large};
    struct snapshot *snapshot = snapshot_create();
    workspace_init(snapshot->workspace, GIB, "/var/tmp");
    struct heap *heap = heap_create(snapshot, &(struct malloc_provider){0});
    assert_null(heap_add_source(heap, &slabs, NULL, heap));
    assert_null(heap_add_source(heap, &large, NULL, heap));
    assert_null(heap_finish(heap));
    assert_int_equal(heap->block_count, expected.count);

    struct heap_iterator iterator = heap_iterate(heap);
    struct cursor cursor = {.snapshot = snapshot};
    for (uint32_t number = 0; number < heap->block_count; number++) {
        struct range range = expected.items[number];
        struct block block = heap_advance(&iterator, number);
        assert_memory_equal(&block.range, &range, sizeof range);
        assert_int_equal(block.arena, number >= expected.count - SINGLES);
        assert_true(heap_find(heap, &cursor, range.start, &block) && block.number == number);
        assert_true(heap_find(heap, &cursor, range.end - 1, &block) && block.number == number);
        if (number % 50 == 0)
            assert_int_equal(heap_find(heap, &cursor, range.end, &block), is_expected(range.end));
    }
    heap_destroy(heap);
    snapshot_destroy(snapshot);
    VECTOR_DEINIT(&expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(two_allocators_share_one_index)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
