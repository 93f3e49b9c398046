/*
 * A real heap, from the core that FUZZ_CORE names, with words overwritten as the input says. Its
 * pages are moved to malloc's memory, so that AddressSanitizer sees any read beyond them.
 */
#include "tests/fuzz/fuzz.h"

struct __attribute__((packed)) patch {
    uint32_t word; /* among those that are not zero, where headers and links are */
    uint8_t how;
    int64_t value;
};

struct word {
    uint8_t *bytes;
    uint64_t address;
};

static uint64_t patched_value(const struct patch *patch, const struct word *word,
                              const struct word *other)
{
    const uint64_t choices[] = {(uint64_t)patch->value,
                                (uint8_t)patch->value,
                                load_word(word->bytes) + (uint64_t)(int16_t)patch->value,
                                load_word(word->bytes) ^ UINT64_C(1) << (patch->value & 63),
                                align_down(other->address, 16),
                                align_down(other->address, 16) ^ word->address >> 12,
                                load_word(other->bytes),
                                other->address - word->address};
    return choices[patch->how % ARRAY_SIZE(choices)];
}

/* Coverage of this loop would cost more than all of whymem's. */
__attribute__((no_sanitize("coverage", "address"))) int LLVMFuzzerTestOneInput(const uint8_t *data,
                                                                               size_t size)
{
    struct snapshot *snapshot = fuzz_open(getenv("FUZZ_CORE"));
    VECTOR(struct word) words = {0};
    VECTOR(uint8_t *) copies = {0};
    VECTOR_EACH (extent, &snapshot->extents) {
        const struct mapping *mapping = RANGE_FIND(&snapshot->mappings, extent->range.start);
        if (!mapping->writable)
            continue;
        uint8_t *copy =
            xmemdup(extent->bytes, range_size(extent->range), range_size(extent->range));
        VECTOR_PUSH(&copies, copy);
        extent->bytes = copy;
        for (uint64_t at = 0; at < range_size(extent->range); at += 8)
            if (load_word(copy + at) && load_word(copy + at) >> 48 == 0)
                VECTOR_PUSH(&words, (struct word){copy + at, extent->range.start + at});
    }
    for (const struct patch *patch = (const void *)data; size >= sizeof *patch && words.count;
         size -= sizeof *patch, patch++) {
        const struct word *word = &words.items[patch->word % words.count];
        uint64_t value =
            patched_value(patch, word, &words.items[(uint64_t)patch->value % words.count]);
        memcpy(word->bytes, &value, sizeof value);
    }
    fuzz_examine(snapshot);
    VECTOR_EACH (copy, &copies)
        free(*copy);
    VECTOR_DEINIT(&copies);
    VECTOR_DEINIT(&words);
    return 0;
}
