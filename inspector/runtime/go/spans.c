#include "inspector/runtime/go/spans.h"

enum { STATE_IN_USE = 1, STATE_MANUAL = 2, PAGES_IN_ARENA = GO_ARENA_BYTES / GO_PAGE_BYTES };

uint64_t go_slot_size(uint64_t bytes)
{
    static const uint16_t classes[] = {
        288,   320,   352,   384,   416,   448,   480,   512,   576,   640,   704,   768,   896,
        1024,  1152,  1280,  1408,  1536,  1792,  2048,  2304,  2688,  3072,  3200,  3456,  4096,
        4864,  5376,  6144,  6528,  6784,  6912,  8192,  9472,  9728,  10240, 10880, 12288, 13568,
        14336, 16384, 18432, 19072, 20480, 21760, 24576, 27264, 28672, 32768};
    if (bytes <= 256)
        return align_up(bytes, bytes <= 32 ? 8 : 16);
    if (bytes > GO_LARGEST_SMALL)
        return align_up(bytes, GO_PAGE_BYTES);
    size_t index = 0;
    while (classes[index] < bytes)
        index++;
    return classes[index];
}

static uint64_t low_bits(uint64_t count)
{
    return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

/* For the 64 slots from FIRST on, which is a multiple of 64. All before the free index are used. */
static uint64_t used_slots(struct go_state *go, const struct go_span *span, uint64_t first)
{
    uint64_t bits = low_bits(span->free_index - MIN(span->free_index, first));
    if (span->free_index < MIN(first + 64, span->slots))
        bits |= go_word(&go->program, span->used_bits + first / 8);
    return bits & low_bits(span->slots - first);
}

bool go_slot_is_used(struct go_state *go, const struct go_span *span, uint64_t start)
{
    uint64_t slot = (start - span->start) * span->reciprocal >> 32;
    return used_slots(go, span, align_down(slot, 64)) >> slot % 64 & 1;
}

/* The bits follow the last slot, or are at the end of the span. Green Tea, the collector of
 * Go 1.26 and an option in 1.25, puts 128 bytes of its own after them. */
static uint64_t locate_bits(const struct go_span *span, uint64_t bytes, bool has_inline_marks)
{
    enum { INLINE_MARK_BYTES = 128 };
    return span->start + bytes - bytes / 64 -
           (has_inline_marks && span->slot_bytes >= 16 ? INLINE_MARK_BYTES : 0);
}

static bool read_span(struct go_state *go, const struct go_arena *arena, uint64_t record,
                      struct range range, bool has_inline_marks)
{
    struct go_spans *spans = go->spans;
    uint64_t size = go_read(go, record, SPAN_SLOT_BYTES), slots = go_read(go, record, SPAN_SLOTS),
             class = go_read(go, record, SPAN_CLASS);
    bool is_large = class >> 1 == 0;
    if (!size || size % 8 || !slots || slots > range_size(range) / size ||
        (is_large ? size != range_size(range) : range_size(range) > 16 * GO_PAGE_BYTES))
        return false;
    struct go_span span = {range.start,
                           size,
                           record,
                           go_read(go, record, SPAN_USED_BITS),
                           arena->record,
                           is_large ? 0 : (uint32_t)(UINT32_MAX / size + 1),
                           (uint16_t)slots,
                           (uint16_t)MIN(go_read(go, record, SPAN_FREE_INDEX), slots),
                           .has_pointers = !(class & 1),
                           .has_specials = go_read(go, record, SPAN_SPECIALS)};
    if (go->form == GO_BITS_IN_SPANS) {
        span.pointer_bits = locate_bits(&span, range_size(range), has_inline_marks);
        span.header_bytes =
            span.has_pointers && !is_large && size > GO_LARGEST_WITHOUT_HEADER ? 8 : 0;
    }
    uint64_t used = 0;
    for (uint64_t first = 0; first < span.slots; first += 64)
        used += (uint64_t)__builtin_popcountll(used_slots(go, &span, first));
    spans->mismatches += used != go_read(go, record, SPAN_USED_COUNT);
    spans->objects += used;
    spans->bytes += used * size;
    spans->span_bytes += range_size(range);
    VECTOR_PUSH(&spans->list, span);
    return true;
}

/* A large span goes on into the next arenas, which then lie next to each other. */
static bool fits_arenas(const struct go_state *go, const struct go_arena *first, struct range range)
{
    const struct go_arena *last = RANGE_FIND(&go->arenas, range.end - 1);
    return range.start < range.end && last &&
           last->range.start - first->range.start == (uint64_t)(last - first) * GO_ARENA_BYTES;
}

struct go_spans *go_spans(struct go_state *go)
{
    if (go->spans)
        return go->spans;
    struct go_spans *spans = go->spans = xcalloc(1, sizeof *spans);
    struct go_function unused;
    bool has_inline_marks =
        go->program.release >= 25 && go_function_named(&go->program, "runtime.scanSpan", &unused);
    spans->last_arena_start = go->arenas.items[0].range.start;
    spans->pages.count = spans->pages.capacity = go->arenas.count * PAGES_IN_ARENA;
    spans->pages.items = budgeted_allocate_zeroed(spans->pages.count * sizeof(uint32_t));
    for (uint64_t page = 0, count; page < spans->pages.count; page += count) {
        const struct go_arena *arena = &go->arenas.items[page / PAGES_IN_ARENA];
        uint64_t start = arena->range.start + page % PAGES_IN_ARENA * GO_PAGE_BYTES,
                 record = go_span_record(go, arena->record, start);
        uint64_t state = record && go_read(go, record, SPAN_START) == start
                             ? go_read(go, record, SPAN_STATE)
                             : 0;
        count = 1;
        if (state != STATE_IN_USE && state != STATE_MANUAL)
            continue;
        uint64_t pages = go_read(go, record, SPAN_PAGES);
        struct range range = {start, start + pages * GO_PAGE_BYTES};
        if (pages > spans->pages.count || !fits_arenas(go, arena, range) ||
            (state == STATE_IN_USE && !read_span(go, arena, record, range, has_inline_marks))) {
            spans->mismatches++;
            continue;
        }
        count = pages;
        if (state == STATE_MANUAL)
            range_list_append(&spans->other, range);
        for (uint64_t i = 0; state == STATE_IN_USE && i < count; i++)
            spans->pages.items[page + i] = (uint32_t)spans->list.count;
    }
    return spans;
}

void go_spans_destroy(struct go_spans *spans)
{
    if (!spans)
        return;
    VECTOR_DEINIT(&spans->list);
    VECTOR_DEINIT(&spans->pages);
    VECTOR_DEINIT(&spans->other);
    free(spans);
}

void go_list_used(struct go_state *go, range_list *out)
{
    VECTOR_EACH (span, &go_spans(go)->list) {
        for (uint64_t first = 0; first < span->slots; first += 64) {
            for (uint64_t bits = used_slots(go, span, first); bits;) {
                uint64_t low = (uint64_t)__builtin_ctzll(bits), rest = bits + (bits & -bits);
                uint64_t high = rest ? (uint64_t)__builtin_ctzll(rest) : 64;
                range_list_append(out,
                                  (struct range){span->start + (first + low) * span->slot_bytes,
                                                 span->start + (first + high) * span->slot_bytes});
                bits &= rest;
            }
        }
    }
}

struct go_pointers go_pointers_begin(struct go_state *go, const struct go_span *span,
                                     uint64_t start)
{
    struct go_program *program = &go->program;
    struct go_pointers pointers = {span, start + span->header_bytes,
                                   .end = start + span->slot_bytes};
    if (!span->has_pointers)
        pointers.end = pointers.address;
    if (!span->has_pointers || go->form != GO_BITS_IN_SPANS ||
        span->slot_bytes <= GO_LARGEST_WITHOUT_HEADER)
        return pointers;
    struct go_descriptor type;
    pointers.descriptor =
        span->header_bytes ? go_word(program, start) : go_read(go, span->record, SPAN_LARGE_TYPE);
    /* An object has no type until it has been cleared. */
    if (!memory_read(&go_snapshot(go)->memory, pointers.descriptor, sizeof type, &type) ||
        type.size < 8 || type.pointer_bytes > type.size) {
        pointers.end = pointers.address;
        return pointers;
    }
    pointers.mask = go_descriptor_mask(program, &type);
    pointers.type_words = type.size / 8;
    pointers.pointer_words = type.pointer_bytes / 8;
    pointers.end -= (pointers.end - pointers.address) % type.size;
    return pointers;
}

/* At most 64 bits, from any bit on. */
static uint64_t read_bits(struct go_program *program, uint64_t bitmap, uint64_t first,
                          uint64_t count)
{
    uint64_t at = bitmap + first / 64 * 8, shift = first % 64, bits = go_word(program, at) >> shift;
    if (shift && shift + count > 64)
        bits |= go_word(program, at + 8) << (64 - shift);
    return bits & low_bits(count);
}

/* Without a mask, any word may be a pointer. */
static uint64_t next_of_type(struct go_program *program, struct go_pointers *pointers)
{
    uint64_t bits = 0, size = pointers->type_words;
    if (!pointers->mask)
        return UINT64_MAX;
    for (uint64_t done = 0, phase = pointers->phase; done < MIN(size, 64); phase = 0) {
        if (phase < pointers->pointer_words)
            bits |= read_bits(program, pointers->mask, phase,
                              MIN(pointers->pointer_words - phase, 64 - done))
                    << done;
        done += size - phase;
    }
    for (uint64_t shift = size; shift < 64; shift *= 2)
        bits |= bits << shift;
    pointers->phase = (pointers->phase + 64) % size;
    return bits;
}

static uint64_t arena_record(const struct go_state *go, const struct go_span *span,
                             uint64_t address)
{
    const struct go_arena *other =
        (address ^ span->start) < GO_ARENA_BYTES ? NULL : RANGE_FIND(&go->arenas, address);
    return other ? other->record : span->pointer_bits;
}

/* A second bitmap has a bit for each word of the first: the object has no pointers after it. */
static uint64_t next_of_one_bit(struct go_state *go, struct go_pointers *pointers, uint64_t count)
{
    uint64_t bits = 0;
    for (uint64_t done = 0, length; done < count; done += length) {
        uint64_t address = pointers->address + 8 * done, word = address % GO_ARENA_BYTES / 8,
                 bitmap = arena_record(go, pointers->span, address);
        length = MIN(64 - word % 64, count - done);
        bits |= read_bits(&go->program, bitmap, word, length) << done;
        if ((word + length) % 64 == 0 && go_bit(&go->program, bitmap + MIB, word / 64)) {
            pointers->end = pointers->address;
            break;
        }
    }
    return bits;
}

/* Each byte is for four words. Its high half says that the object has more pointers. */
static uint64_t next_of_two_bits(struct go_state *go, struct go_pointers *pointers, uint64_t count)
{
    uint64_t bits = 0;
    for (uint64_t done = 0, length; done < count; done += length) {
        uint64_t address = pointers->address + 8 * done, word = address % GO_ARENA_BYTES / 8;
        uint64_t byte =
            go_number(&go->program, arena_record(go, pointers->span, address) + word / 4, 1);
        length = MIN(4 - word % 4, count - done);
        uint64_t valid = MIN((uint64_t)__builtin_ctzll(~(byte >> (4 + word % 4))), length);
        bits |= (byte >> word % 4 & low_bits(valid)) << done;
        if (valid < length) {
            pointers->end = pointers->address;
            break;
        }
    }
    return bits;
}

uint64_t go_pointers_next(struct go_state *go, struct go_pointers *pointers)
{
    const struct go_span *span = pointers->span;
    uint64_t count = MIN((pointers->end - pointers->address) / 8, 64), bits;
    if (pointers->type_words)
        bits = next_of_type(&go->program, pointers) & low_bits(count);
    else if (go->form == GO_BITS_IN_SPANS)
        bits = read_bits(&go->program, span->pointer_bits, (pointers->address - span->start) / 8,
                         count);
    else if (go->form == GO_ONE_BIT_IN_ARENA)
        bits = next_of_one_bit(go, pointers, count);
    else
        bits = next_of_two_bits(go, pointers, count);
    pointers->address += 8UL * 64;
    return bits;
}
