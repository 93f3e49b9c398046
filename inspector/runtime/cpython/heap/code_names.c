#include "inspector/runtime/cpython/heap/code_names.h"

#include "inspector/runtime/cpython/heap/blocks.h"

/* Constants count too, for keyword arguments and for setattr(). */
static void add_names(struct python_heap *heap, uint64_t tuple, bool with_inner)
{
    const struct python *python = heap->python;
    uint64_t count = values_tuple_size(python, tuple);
    for (uint64_t i = 0; i < count && tracing_may_read(&heap->tracing, 1); i++) {
        uint64_t item = python_word(python, values_tuple_item(python, tuple, i));
        uint64_t inner = with_inner ? MIN(values_tuple_size(python, item), UINT8_MAX) : 0;
        if (!with_inner || values_has_flag(python, item, FLAG_STRING))
            map_put(&heap->source_names, item, 0);
        for (uint64_t j = 0; j < inner && tracing_may_read(&heap->tracing, 1); j++)
            map_put(&heap->source_names, python_word(python, values_tuple_item(python, item, j)),
                    0);
    }
}

static void add_names_of_code(struct python_heap *heap, const struct block_place *block)
{
    const struct python *python = heap->python;
    /* No build has a header before a code object. */
    uint64_t code = block->range.start + block->padding;
    if (python_type_of(python, code) != python->vm.code_type || !blocks_count(heap, code))
        return;
    uint64_t constants = python->vm.minor <= 10 ? 56 : 24;
    add_names(heap, python_field(python, code, constants), true);
    add_names(heap, python_field(python, code, constants + 8), false);
    add_names(heap, python_field(python, code, python->vm.layout.code.local_names), false);
}

void code_names_find(struct python_heap *heap)
{
    blocks_each(heap, heap->python->vm.layout.code.basic_size, add_names_of_code);
}
