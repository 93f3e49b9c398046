/* Finds holders without following references, so it works while a collector moves objects. */
#include "base/progress.h"
#include "inspector/runtime/hotspot/heap/holders.h"

enum { MAX_WORDS_BACK = 64, SLICE_BYTES = 1 << 20 };

/* Searches backwards for the header of an object that has a long field at ADDRESS. */
static void find_holder(struct holders *holders, uint64_t address, uint64_t value)
{
    for (uint64_t offset = 8; offset <= UINT64_C(8) * MAX_WORDS_BACK; offset += 8) {
        const struct shape *shape = shapes_of(&holders->shapes, &holders->space, address - offset);
        if (!shape)
            continue;
        VECTOR_EACH (field, &shape->longs) {
            if (field->offset != offset)
                continue;
            uint32_t step = holders_last_step(holders, 0, (struct holder_field){0},
                                              (struct holder_field){shape, field});
            holders->base.sink.take(holders->base.sink.context,
                                    &(struct native_reference){address, value, step,
                                                               .object = address - offset, shape});
            return;
        }
    }
}

static void scan_slice(struct holders *holders, const struct space_part *part, struct range range)
{
    const struct range wanted = holders->base.sink.bounds, heap = holders->space.bounds;
    for (uint64_t at = range.start; at < range.end; at += 8) {
        uint64_t value = load_word(space_at(part, at));
        if (range_contains(wanted, value) && !range_contains(heap, value) &&
            holders->base.sink.wants(holders->base.sink.context, value))
            find_holder(holders, at, value);
    }
}

struct error *holders_scan(struct holders *holders)
{
    progress_begin("Scanning the Java heap", 8 * holders->space.word_count);
    VECTOR_EACH (part, &holders->space.parts) {
        for (uint64_t at = part->range.start; at < part->range.end; at += SLICE_BYTES) {
            struct range range = {at, MIN(at + SLICE_BYTES, part->range.end)};
            if (progress_advance(range_size(range)))
                scan_slice(holders, part, range);
        }
    }
    return progress_end();
}
