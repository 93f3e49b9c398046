/* TLB misses are most of the memo's cost, so the data in use is kept close together. */
#include "recorder/memo.h"

#include "recorder/java.h"

enum { LEAST_SITE_BITS = 10, MOST_SITE_BITS = 16, SITE_WAYS = 4 };
enum { SHAPE_BITS = 12, POOL_UNITS = 1 << 16, BLOB_RING = 1 << 15 };
enum { MOST_UNITS = (MEMO_WORDS + 3) / 4 };

/* The header of a shape in the pool. Its offsets follow, four per unit, padded with the last. */
union shape {
    struct {
        uint64_t word_count : 7;
        uint64_t blob_count : 6;
        uint64_t uses_first_fp : 1;
        uint64_t method_count : 5;
        uint64_t check : 29; /* a hash of the shape's offsets and blobs */
        uint64_t first_blob : 16;
    };
    uint64_t bits;
};

/* `pool` and `blobs` are ring buffers. `blobs` never holds anything other than blob offsets. */
SHARED_TABLE struct memo {
    uint32_t site_growth, site_count, next_unit, next_blob;
    _Alignas(8) uint32_t shapes[1 << SHAPE_BITS][2]; /* 16 key bits, then a pool index */
    uint64_t pool[POOL_UNITS + 1 + MOST_UNITS];
    uint32_t blobs[BLOB_RING];
    uint64_t sites[(1 << MOST_SITE_BITS) + SITE_WAYS];
} PAGE_ALIGNED memo;

static uint64_t *sites_at(uint64_t hash)
{
    return &memo.sites[hash >> (64 - LEAST_SITE_BITS - LOAD(memo.site_growth))];
}

uint32_t memo_get(uint64_t hash)
{
    const uint64_t *ways = sites_at(hash);
    uint64_t site = UINT64_MAX;
    /* This has no branch to mispredict: only the matching entry gives a small number. */
#pragma GCC unroll 4
    for (size_t i = 0; i < SITE_WAYS; i++) {
        uint64_t entry = LOAD(ways[i]) ^ hash << RECORDER_REFERENCE_BITS;
        site = entry < site ? entry : site;
    }
    return site >> RECORDER_REFERENCE_BITS ? 0 : (uint32_t)site;
}

/* The table loses its entries when it doubles. */
void memo_put(uint64_t hash, uint32_t site)
{
    uint32_t growth = LOAD(memo.site_growth), count = LOAD(memo.site_count) + 1;
    if (memo_get(hash) == site)
        return;
    if (count >> growth >> (LEAST_SITE_BITS - 1) && LEAST_SITE_BITS + growth < MOST_SITE_BITS) {
        for (size_t i = 0; i < (1U << LEAST_SITE_BITS << growth) + SITE_WAYS; i++)
            STORE(memo.sites[i], 0);
        STORE(memo.site_growth, growth + 1);
        count = 0;
    }
    STORE(memo.site_count, count);
    uint64_t *ways = sites_at(hash);
    size_t way = 0;
    while (way < SITE_WAYS && LOAD(ways[way]))
        way++;
    STORE(ways[way < SITE_WAYS ? way : count % SITE_WAYS], hash << RECORDER_REFERENCE_BITS | site);
}

void trace_method(struct trace *trace, uint64_t address)
{
    trace->is_unusable |= trace->method_count == MEMO_METHODS;
    trace_word(trace, address);
    if (trace->is_unusable)
        return;
    uint16_t offset = trace->offsets[trace->word_count - 1];
    trace->offsets[trace->word_count - 1] = trace->offsets[trace->method_count];
    trace->offsets[trace->method_count++] = offset;
}

void trace_blob(struct trace *trace, uint64_t blob)
{
    uint64_t block = blob - hotspot_value(&java_vm, VM_CODE_BLOCK_SIZE);
    uint32_t offset = (uint32_t)(block - java_vm.code_heaps[0].start);
    for (size_t i = 0; i < trace->blob_count; i++)
        if (trace->blobs[i] == offset)
            return;
    trace->is_unusable |= trace->blob_count == MEMO_BLOBS;
    if (!trace->is_unusable)
        trace->blobs[trace->blob_count++] = offset;
}

/* Threads that are equally deep in the same function mostly have the same shape. */
static uint64_t key_of(struct hotspot_position at)
{
    return hash_mix(this_thread.stack_end - at.sp, at.pc) * HASH_FACTOR;
}

/* Random and never cleared. A sum of products with these factors is a universal hash. */
static uint64_t factors[4 * MOST_UNITS];

/* The code cache is never unmapped, so any blob that was ever in the ring can be read. */
static inline uint64_t hash_blobs(union shape shape)
{
    uint64_t base = java_vm.code_heaps[0].start, sum = 0;
    /* An overwritten shape can have a blob count even in a process without a JVM. */
    if (!shape.blob_count || !base)
        return 0;
    uint64_t used = hotspot_value(&java_vm, VM_CODE_BLOCK_USED);
    uint64_t id =
        hotspot_value(&java_vm, VM_CODE_BLOCK_SIZE) + hotspot_value(&java_vm, VM_COMPILED_ID);
    for (uint64_t i = 0; i < shape.blob_count; i++) {
        uint32_t offset = LOAD(memo.blobs[(shape.first_blob + i) % BLOB_RING]);
        uint64_t block = base + (uint64_t)(int32_t)offset;
        sum +=
            (((uint64_t)offset << 32 | AT(uint32_t, block + id)) * 2 + AT(uint8_t, block + used)) *
            factors[i];
    }
    return sum;
}

static inline size_t count_units(union shape shape)
{
    return (shape.word_count + 3U) / 4;
}

/* Another thread may overwrite UNITS, so each unit is copied to USED and checked before use. */
static inline uint64_t hash_words(union shape shape, const uint64_t *units,
                                  struct hotspot_position at, uint64_t hash, uint64_t *used)
{
    const uint64_t ones = UINT64_C(0x0001000100010001), signs = ones << 15;
    const uint64_t *stack = &AT(uint64_t, at.sp), last = (this_thread.stack_end - at.sp) / 8 - 1;
    uint64_t limits = (last < INT16_MAX ? last : INT16_MAX) * ones | signs;
    uint64_t sum = shape.uses_first_fp ? at.fp - at.sp : 1;
    for (size_t i = 0; i < count_units(shape); i++) {
        uint64_t unit = used[i] = LOAD(units[i]);
        const uint64_t *factor = &factors[4 * i];
        if (UNLIKELY((unit | ~(limits - unit)) & signs))
            return 0;
        sum += stack[(uint16_t)unit] * factor[0] + stack[(uint32_t)unit >> 16] * factor[1] +
               stack[(uint16_t)(unit >> 32)] * factor[2] + stack[unit >> 48] * factor[3];
    }
    return hash_mix(hash_mix(hash ^ at.pc ^ hash_blobs(shape), shape.bits << 16) + at.sp, sum) *
           HASH_FACTOR;
}

/* The words and the code are known to match, so the interpreted methods are safe to read. */
OUT_OF_LINE static uint64_t hash_methods(union shape shape, const uint64_t *units, uint64_t sp,
                                         uint64_t hash)
{
    const uint16_t *offsets = (const uint16_t *)units;
    /* The thread that stored the match had read the JVM's tables. This thread must see them too. */
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    for (size_t i = 0; i < shape.method_count; i++)
        hash += java_fingerprint(AT(uint64_t, sp + UINT64_C(8) * offsets[i]));
    return (hash + 1) * HASH_FACTOR;
}

/* No record has this reference. It means that the words match, but the methods need checking. */
enum { HAS_METHODS = RECORDER_CHUNK_BYTES / RECORDER_UNIT };

static inline uint32_t try_shape(uint16_t unit, struct hotspot_position at, uint64_t hash)
{
    union shape shape = {.bits = LOAD(memo.pool[unit])};
    uint64_t used[MOST_UNITS];
    hash = hash_words(shape, &memo.pool[unit + 1], at, hash, used);
    uint32_t site = memo_get(hash);
    return site == HAS_METHODS ? memo_get(hash_methods(shape, used, at.sp, hash)) : site;
}

uint32_t memo_recall(struct hotspot_position at, uint64_t hash)
{
    uint64_t key = key_of(at);
    uint32_t site = 0;
    for (size_t way = 0; way < 2 && !site; way++) {
        uint32_t entry = LOAD(memo.shapes[key >> (64 - SHAPE_BITS)][way]);
        if (entry >> 16 == (uint16_t)(key >> 32))
            site = try_shape((uint16_t)entry, at, hash);
    }
    return site;
}

/* Returns the shape as it is stored in the pool. Adds it, unless KEY already leads to it. */
static union shape keep_shape(const struct trace *trace, const uint64_t *units, uint64_t key)
{
    uint32_t *ways = memo.shapes[key >> (64 - SHAPE_BITS)], tag = (uint16_t)(key >> 32);
    uint64_t check = trace->uses_first_fp;
    for (size_t i = 0; i < trace->word_count + trace->blob_count; i++)
        check = hash_mix(check, i < trace->word_count ? trace->offsets[i]
                                                      : trace->blobs[i - trace->word_count]);
    union shape shape = {{trace->word_count, trace->blob_count, trace->uses_first_fp,
                          trace->method_count, check, 0}};
    for (size_t way = 0; way < 2; way++) {
        uint32_t entry = LOAD(ways[way]);
        union shape kept = {.bits = LOAD(memo.pool[(uint16_t)entry])};
        bool is_same = entry >> 16 == tag && kept.bits << 16 == shape.bits << 16;
        for (size_t i = 0; is_same && i < trace->blob_count; i++)
            is_same = LOAD(memo.blobs[(kept.first_blob + i) % BLOB_RING]) == trace->blobs[i];
        for (size_t i = 0; is_same && i < count_units(shape); i++)
            is_same = LOAD(memo.pool[(uint16_t)entry + 1 + i]) == units[i];
        if (is_same)
            return kept;
    }
    uint16_t unit =
        (uint16_t)__atomic_fetch_add(&memo.next_unit, 1 + count_units(shape), __ATOMIC_RELAXED);
    shape.first_blob = __atomic_fetch_add(&memo.next_blob, trace->blob_count, __ATOMIC_RELAXED);
    for (size_t i = 0; i < trace->blob_count; i++)
        STORE(memo.blobs[(shape.first_blob + i) % BLOB_RING], trace->blobs[i]);
    for (size_t i = 0; i < count_units(shape); i++)
        STORE(memo.pool[unit + 1 + i], units[i]);
    STORE(memo.pool[unit], shape.bits);
    STORE(ways[1], LOAD(ways[0]));
    STORE(ways[0], tag << 16 | unit);
    return shape;
}

void memo_learn(struct hotspot_position at, uint64_t hash, const struct trace *trace, uint32_t site)
{
    uint64_t units[MOST_UNITS] = {0};
    for (size_t i = 0; i < trace->word_count || i % 4; i++)
        ((uint16_t *)units)[i] = trace->offsets[i < trace->word_count ? i : trace->word_count - 1U];
    union shape shape = keep_shape(trace, units, key_of(at));
    hash = hash_words(shape, units, at, hash, units);
    if (!hash)
        return;
    if (trace->method_count) {
        memo_put(hash, HAS_METHODS);
        hash = hash_methods(shape, units, at.sp, hash);
    }
    memo_put(hash, site);
}

void memo_prepare(void)
{
    for (size_t i = 0; i < sizeof factors / sizeof *factors; i++)
        factors[i] = hash_mix(hash_mix(i, i), i) | 1;
}

void memo_release(void)
{
    system_clear(&memo, sizeof memo);
}
