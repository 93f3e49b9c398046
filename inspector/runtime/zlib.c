#include "inspector/runtime/zlib.h"

/* As zlib has had them since 1.2.11. Each state begins with the address of its stream. */
enum {
    STREAM_BYTES = 112,
    STREAM_STATE = 56,
    DEFLATE_BYTES = 5952,
    INFLATE_BYTES = 7160,
    INFLATE_FIRST_MODE = 16180,
    INFLATE_MODES = 32,
    MAX_WINDOW_BITS = 15,
    LARGEST_TABLE = 1 << 17,
};

struct deflate_state {
    uint64_t stream, status, pending, pending_bytes, unused[6];
    uint32_t window_size, window_bits, window_mask;
    uint64_t window, window_bytes, previous, heads;
    uint32_t hash, hash_size;
};

struct inflate_state {
    uint64_t stream;
    uint32_t mode, unused[11], window_bits, window_size;
    uint64_t position, window;
};

static struct zlib_block block_of(uint64_t start, uint64_t size, uint64_t pointer_bytes)
{
    return (struct zlib_block){{start, start + size}, start + pointer_bytes};
}

size_t zlib_find_blocks(const struct memory *memory, uint64_t stream,
                        struct zlib_block out[ZLIB_MAX_BLOCKS])
{
    /* Ending a stream clears this. */
    uint64_t address = memory_word(memory, stream + STREAM_STATE);
    union {
        struct deflate_state deflate;
        struct inflate_state inflate;
    } state;
    const struct deflate_state *deflate = &state.deflate;
    const struct inflate_state *inflate = &state.inflate;
    if (!memory_read(memory, address, sizeof state, &state) || deflate->stream != stream)
        return 0;
    out[0] = block_of(stream, STREAM_BYTES, STREAM_BYTES);
    if (inflate->mode - INFLATE_FIRST_MODE < INFLATE_MODES &&
        inflate->window_bits <= MAX_WINDOW_BITS) {
        out[1] = block_of(address, INFLATE_BYTES, sizeof *inflate);
        out[2] = block_of(inflate->window, UINT64_C(1) << inflate->window_bits, 0);
        return inflate->window ? 3 : 2;
    }
    if (deflate->window_bits > MAX_WINDOW_BITS ||
        deflate->window_size != 1U << deflate->window_bits ||
        deflate->window_mask != deflate->window_size - 1 ||
        MAX(deflate->hash_size, deflate->pending_bytes) > LARGEST_TABLE)
        return 0;
    out[1] = block_of(address, DEFLATE_BYTES, sizeof *deflate);
    out[2] = block_of(deflate->pending, deflate->pending_bytes, 0);
    out[3] = block_of(deflate->window, UINT64_C(2) * deflate->window_size, 0);
    out[4] = block_of(deflate->previous, UINT64_C(2) * deflate->window_size, 0);
    out[5] = block_of(deflate->heads, UINT64_C(2) * deflate->hash_size, 0);
    return ZLIB_MAX_BLOCKS;
}
