#include "recorder/memo.h"

#include "recorder/java.h"

enum { SITE_BITS = 15, SHAPE_BITS = 11 };

static uint64_t sites[1 << SITE_BITS] PAGE_ALIGNED;
static struct shape shapes[1 << SHAPE_BITS] PAGE_ALIGNED;

uint32_t memo_get(uint64_t hash)
{
    uint64_t site = LOAD(sites[hash >> (64 - SITE_BITS)]) ^ hash << RECORDER_REFERENCE_BITS;
    return site >> RECORDER_REFERENCE_BITS ? 0 : (uint32_t)site;
}

void memo_put(uint64_t hash, uint32_t site)
{
    STORE(sites[hash >> (64 - SITE_BITS)], hash << RECORDER_REFERENCE_BITS | site);
}

void trace_blob(struct trace *trace, uint64_t blob)
{
    uint64_t block = blob - hotspot_value(&java_vm, VM_CODE_BLOCK_SIZE);
    trace->is_spoilt |= trace->shape.blob_count == MEMO_BLOBS;
    if (!trace->is_spoilt)
        trace->shape.blobs[trace->shape.blob_count++] =
            (uint32_t)(block - java_vm.code_heaps[0].start);
}

/* Threads that are equally deep in the same function mostly have the same shape. */
static struct shape *shape_at(struct hotspot_position at)
{
    return &shapes[((self.stack_end - at.sp) << 24 ^ at.pc) * HASH_FACTOR >> (64 - SHAPE_BITS)];
}

/*
 * Each word's place goes into the hash with it, so only this very shape can give a known one. The
 * methods that it has loaded are noted, since another thread may change the shape at any moment.
 */
static inline uint64_t hash_words(const struct shape *shape, struct hotspot_position at,
                                  uint64_t hash, uint64_t *methods, size_t *method_count)
{
    uint64_t room = (self.stack_end - at.sp) / 8, count = LOAD(shape->word_count);
    hash = memo_mix(hash ^ at.pc, LOAD(shape->uses_first_fp) ? at.fp - at.sp : count << 56 | 1) +
           at.sp;
    for (uint64_t i = 0; i < count && i < MEMO_WORDS; i++) {
        uint64_t place = LOAD(shape->words[i]), index = place & (MEMO_IS_METHOD - 1);
        uint64_t word = AT(uint64_t, at.sp + 8 * (index < room ? index : 0));
        hash += memo_mix(word, place);
        if (methods && place & MEMO_IS_METHOD && *method_count < MEMO_WORDS / 4)
            methods[(*method_count)++] = word;
    }
    return hash * HASH_FACTOR;
}

/* With the words known to be right, what they lead to in the JVM is safe to read. */
static uint64_t hash_witnesses(const struct shape *shape, uint64_t hash, const uint64_t *methods,
                               size_t method_count)
{
    uint64_t base = java_vm.code_heaps[0].start, count = LOAD(shape->blob_count);
    uint64_t used = hotspot_value(&java_vm, VM_CODE_BLOCK_USED);
    uint64_t id =
        hotspot_value(&java_vm, VM_CODE_BLOCK_SIZE) + hotspot_value(&java_vm, VM_COMPILED_ID);
    for (uint64_t i = 0; i < count && i < MEMO_BLOBS; i++) {
        uint64_t block = base + (uint64_t)(int32_t)LOAD(shape->blobs[i]);
        hash +=
            memo_mix(block, AT(uint32_t, block + id) | (uint64_t)AT(uint8_t, block + used) << 32);
    }
    for (size_t i = 0; i < method_count; i++)
        hash += java_fingerprint(methods[i]);
    return (hash + 1) * HASH_FACTOR;
}

/* No record begins a chunk. This says that the words are known, and the witnesses must be asked. */
enum { HAS_WITNESSES = RECORDER_CHUNK_BYTES / RECORDER_UNIT };

uint32_t memo_recall(struct hotspot_position at, uint64_t hash)
{
    const struct shape *shape = shape_at(at);
    uint64_t methods[MEMO_WORDS / 4];
    size_t count = 0;
    hash = LOAD(shape->has_methods) ? hash_words(shape, at, hash, methods, &count)
                                    : hash_words(shape, at, hash, NULL, NULL);
    uint32_t site = memo_get(hash);
    return site == HAS_WITNESSES ? memo_get(hash_witnesses(shape, hash, methods, count)) : site;
}

void memo_learn(struct hotspot_position at, uint64_t hash, const struct trace *trace, uint32_t site)
{
    const struct shape *own = &trace->shape;
    struct shape *shared = shape_at(at);
    uint64_t methods[MEMO_WORDS / 4];
    size_t count = 0;
    hash = hash_words(own, at, hash, methods, &count);
    if (own->blob_count || own->has_methods) {
        memo_put(hash, HAS_WITNESSES);
        hash = hash_witnesses(own, hash, methods, count);
    }
    memo_put(hash, site);
    for (size_t i = 0; i < own->word_count; i++)
        STORE(shared->words[i], own->words[i]);
    for (size_t i = 0; i < own->blob_count; i++)
        STORE(shared->blobs[i], own->blobs[i]);
    STORE(shared->word_count, own->word_count);
    STORE(shared->blob_count, own->blob_count);
    STORE(shared->uses_first_fp, own->uses_first_fp);
    STORE(shared->has_methods, own->has_methods);
}

void memo_release(void)
{
    system_clear(sites, sizeof sites);
    system_clear(shapes, sizeof shapes);
}
