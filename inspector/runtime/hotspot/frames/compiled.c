/* Where compiled code keeps its references and its locals. */
#include "inspector/runtime/hotspot/frames/call_sites.h"

enum { MAX_MAPS = 1 << 20, MAX_ENTRIES = 1 << 12, SLOT_BYTES = 4 };

struct oop_map {
    uint64_t count, entries;
};

/* Both forms begin with the number of maps, which are sorted by their pc. */
static bool find_map(const struct hotspot *vm, const struct hotspot_frame *frame,
                     struct oop_map *out)
{
    /* JDK 8 has an array of pointers to maps. Later there are pairs of a pc and an offset. */
    enum { HEADER_BYTES = 8, OLD_COUNT = 4, OLD_ENTRIES = 16 };
    const struct memory *memory = vm->memory;
    uint64_t set = hotspot_read(vm, frame->blob.address, VM_BLOB_OOP_MAPS);
    uint64_t count = MIN((uint32_t)memory_word(memory, set), MAX_MAPS);
    uint64_t index =
        vm->release == 8 ? memory_word(memory, set + HEADER_BYTES) : set + HEADER_BYTES;
    for (uint64_t low = 0, high = count; low < high;) {
        uint64_t middle = low + (high - low) / 2, entry = memory_word(memory, index + 8 * middle);
        uint64_t pc =
            frame->blob.code + (uint32_t)(vm->release == 8 ? memory_word(memory, entry) : entry);
        if (pc < frame->pc) {
            low = middle + 1;
        } else if (pc > frame->pc) {
            high = middle;
        } else if (vm->release == 8) {
            *out = (struct oop_map){(uint32_t)memory_word(memory, entry + OLD_COUNT),
                                    memory_word(memory, entry + OLD_ENTRIES)};
            return true;
        } else {
            uint64_t map = index + 8 * count + (entry >> 32);
            *out = (struct oop_map){(uint32_t)memory_word(memory, map),
                                    map + hotspot_value(vm, VM_OOP_MAP_SIZE)};
            return true;
        }
    }
    return false;
}

/* The compiler numbers the halves of all registers first, and then the slots of the stack. */
static uint64_t first_stack_number(const struct hotspot *vm)
{
    uint64_t registers = hotspot_value(vm, VM_REGISTER_COUNT);
    uint64_t stated = hotspot_read(vm, 0, VM_FIRST_STACK_NUMBER);
    /* Newer releases have a pointer in place of the number. */
    return stated - registers < 8 ? stated : align_up(registers, 8);
}

bool call_site_read_map(const struct hotspot *vm, const struct hotspot_frame *frame,
                        struct call_site *site)
{
    struct oop_map map;
    uint64_t type_bits = hotspot_value(vm, VM_OOP_TYPE_BITS) % 16, first = first_stack_number(vm);
    if (!type_bits || !first || !find_map(vm, frame, &map) || map.count > MAX_ENTRIES)
        return false;
    for (uint32_t value, other = 0; map.count--;) {
        if (!hotspot_unpack(vm, &map.entries, &value))
            return false;
        uint32_t type = value % (1U << type_bits), number = (uint16_t)value >> type_bits;
        bool is_saved = type == hotspot_value(vm, VM_OOP_SAVED);
        bool is_narrow = type == hotspot_value(vm, VM_OOP_NARROW);
        if ((is_saved || type == hotspot_value(vm, VM_OOP_DERIVED)) &&
            !hotspot_unpack(vm, &map.entries, &other))
            return false;
        if (is_saved || is_narrow || type == hotspot_value(vm, VM_OOP_PLAIN))
            VECTOR_PUSH(
                &site->slots,
                (struct slot){number < first ? SLOT_IN_REGISTER : SLOT_ON_STACK,
                              is_saved    ? SLOT_SAVED_REGISTER
                              : is_narrow ? SLOT_NARROW_REFERENCE
                                          : SLOT_REFERENCE,
                              number < first ? number : SLOT_BYTES * (number - (uint32_t)first),
                              other, .local = UINT32_MAX});
    }
    return true;
}

static void take_local(struct call_site *site, uint32_t location, uint32_t scope, uint32_t local)
{
    enum { TYPE_MASK = 15, TYPE_INVALID = 0, TYPE_LONG = 4, IN_REGISTER = 16, OFFSET_SHIFT = 5 };
    struct slot found = {location & IN_REGISTER ? SLOT_IN_REGISTER : SLOT_ON_STACK, SLOT_LONG,
                         (location >> OFFSET_SHIFT) * (location & IN_REGISTER ? 1 : SLOT_BYTES),
                         .scope = scope, .local = local};
    if ((location & TYPE_MASK) == TYPE_INVALID)
        return;
    VECTOR_EACH (slot, &site->slots) {
        if (slot->place != found.place || slot->position != found.position)
            continue;
        if (slot->local == UINT32_MAX || (site->scopes.items[scope].is_application &&
                                          !site->scopes.items[slot->scope].is_application)) {
            slot->scope = scope;
            slot->local = local;
        }
        return;
    }
    if ((location & TYPE_MASK) == TYPE_LONG && site->slots.count < MAX_ENTRIES)
        VECTOR_PUSH(&site->slots, found);
}

void call_site_read_locals(const struct hotspot *vm, uint64_t address, uint32_t scope,
                           struct call_site *site)
{
    /* A value is its kind and then one number, or two for a long or a double. An object that the
     * compiler has taken apart is described elsewhere, and has only its number here. */
    enum { LOCATION, INT, CONSTANT_OBJECT, LONG, DOUBLE, DESCRIBED_OBJECT, OBJECT_NUMBER };
    uint32_t count = 0, kind, value, unused;
    if (address)
        hotspot_unpack(vm, &address, &count);
    for (uint32_t local = 0; local < MIN(count, MAX_ENTRIES); local++) {
        if (!hotspot_unpack(vm, &address, &kind) || kind == DESCRIBED_OBJECT ||
            kind > OBJECT_NUMBER || !hotspot_unpack(vm, &address, &value) ||
            ((kind == LONG || kind == DOUBLE) && !hotspot_unpack(vm, &address, &unused)))
            return;
        if (kind == LOCATION)
            take_local(site, value, scope, local);
    }
}
