#include "symbols/hotspot/code.h"

#include <string.h>

enum { FREE_SEGMENT = 0xff, MAX_SEGMENT_HOPS = 1 << 16, MAX_FRAME_WORDS = 1 << 17 };

const struct hotspot_code_heap *hotspot_code_heap_at(const struct hotspot *vm, uint64_t pc)
{
    for (unsigned i = 0; i < vm->code_heap_count; i++)
        if (pc >= vm->code_heaps[i].start && pc < vm->code_heaps[i].end)
            return &vm->code_heaps[i];
    return NULL;
}

static uint64_t find_block(const struct hotspot *vm, uint64_t pc)
{
    const struct hotspot_code_heap *heap = hotspot_code_heap_at(vm, pc);
    if (!heap || pc >= hotspot_read(vm, heap->address + hotspot_value(vm, VM_CODE_HEAP_MEMORY),
                                    VM_SPACE_COMMITTED_END))
        return 0;
    uint64_t segment = (pc - heap->start) >> heap->segment_shift;
    uint8_t back;
    for (unsigned hops = 0; hops < MAX_SEGMENT_HOPS; hops++, segment -= back) {
        if (!memory_read(vm->memory, heap->segment_map + segment, 1, &back) ||
            back == FREE_SEGMENT || back > segment)
            break;
        if (!back)
            return heap->start + (segment << heap->segment_shift);
    }
    return 0;
}

bool hotspot_find_blob(const struct hotspot *vm, uint64_t pc, struct hotspot_blob *out)
{
    uint64_t block = find_block(vm, pc), blob = block + hotspot_value(vm, VM_CODE_BLOCK_SIZE);
    if (!hotspot_read(vm, block, VM_CODE_BLOCK_USED) ||
        pc - blob >= hotspot_read(vm, blob, VM_BLOB_SIZE))
        return false;
    uint64_t words = hotspot_read(vm, blob, VM_BLOB_FRAME_WORDS);
    *out = (struct hotspot_blob){blob, hotspot_read_address(vm, blob, VM_BLOB_CODE, blob),
                                 .frame_bytes = words < MAX_FRAME_WORDS ? 8 * words : 0};
    memory_read_string(vm->memory, hotspot_read(vm, blob, VM_BLOB_NAME), sizeof out->name - 1,
                       out->name);
    if (strcmp(out->name, "nmethod") == 0 || strcmp(out->name, "native nmethod") == 0)
        out->method = hotspot_read(vm, blob, VM_COMPILED_METHOD);
    return true;
}

bool hotspot_is_deopt_handler(const struct hotspot *vm, const struct hotspot_blob *blob,
                              uint64_t pc)
{
    uint64_t base = blob->address;
    return blob->method &&
           (pc == hotspot_read_address(vm, base, VM_COMPILED_DEOPT_HANDLER, base) ||
            pc == hotspot_read_address(vm, base, VM_COMPILED_DEOPT_HANDLE_HANDLER, base));
}

/* JDK 23 moved the tables that never change out of the code cache. */
static uint64_t find_table(const struct hotspot *vm, uint64_t blob, enum hotspot_item table)
{
    return hotspot_read_address(vm, blob, table,
                                hotspot_has(vm, VM_COMPILED_IMMUTABLE_DATA)
                                    ? hotspot_read(vm, blob, VM_COMPILED_IMMUTABLE_DATA)
                                    : blob);
}

/* JDK 25 moved the metadata table out of the code cache too. */
static uint64_t find_metadata(const struct hotspot *vm, uint64_t blob)
{
    if (hotspot_has(vm, VM_BLOB_MUTABLE_DATA))
        return hotspot_read(vm, blob, VM_BLOB_MUTABLE_DATA) +
               hotspot_read(vm, blob, VM_BLOB_RELOCATION_SIZE);
    uint64_t data =
        hotspot_has(vm, VM_COMPILED_IMMUTABLE_DATA) ? hotspot_read(vm, blob, VM_BLOB_DATA) : 0;
    return blob + data + hotspot_read(vm, blob, VM_COMPILED_METADATA);
}

static bool read_scope(const struct hotspot *vm, uint64_t blob, uint32_t offset,
                       struct hotspot_scope *out)
{
    uint64_t table = find_table(vm, blob, VM_COMPILED_SCOPES), at = table + offset;
    uint32_t method, bytecode, locals;
    /* An outer scope is stored before its inner scopes, so the chain cannot loop. */
    if (!offset || !hotspot_unpack(vm, &at, &out->outer) || !hotspot_unpack(vm, &at, &method) ||
        !hotspot_unpack(vm, &at, &bytecode) || out->outer >= offset || !method)
        return false;
    out->method = memory_word(vm->memory, find_metadata(vm, blob) + UINT64_C(8) * (method - 1));
    /* The entry of a synchronized method has the index -1. */
    out->bytecode = bytecode ? (int32_t)(bytecode - 1) : 0;
    out->locals = hotspot_unpack(vm, &at, &locals) && locals ? table + locals : 0;
    return out->method;
}

bool hotspot_find_scope(const struct hotspot *vm, const struct hotspot_blob *blob, uint64_t pc,
                        struct hotspot_scope *out)
{
    uint64_t first = find_table(vm, blob->address, VM_COMPILED_PCS);
    uint64_t end =
        find_table(vm, blob->address,
                   hotspot_has(vm, VM_COMPILED_IMMUTABLE_DATA) ? VM_COMPILED_SCOPES
                                                               : VM_COMPILED_DEPENDENCIES);
    uint64_t stride = hotspot_value(vm, VM_PC_SIZE);
    int64_t wanted = (int64_t)(pc - blob->code);
    for (uint64_t low = 0, high = stride && end > first ? (end - first) / stride : 0; low < high;) {
        uint64_t middle = low + (high - low) / 2, entry = first + middle * stride;
        int64_t offset = (int32_t)hotspot_read(vm, entry, VM_PC_OFFSET);
        if (offset == wanted)
            return read_scope(vm, blob->address, (uint32_t)hotspot_read(vm, entry, VM_PC_SCOPE),
                              out);
        if (offset < wanted)
            low = middle + 1;
        else
            high = middle;
    }
    return false;
}

bool hotspot_outer_scope(const struct hotspot *vm, const struct hotspot_blob *blob,
                         struct hotspot_scope *scope)
{
    return read_scope(vm, blob->address, scope->outer, scope);
}
