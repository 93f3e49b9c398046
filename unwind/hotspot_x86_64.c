#include "unwind/hotspot.h"

const struct hotspot_processor hotspot_x86_64 = {
    .bytecode_slot = -8,
    .call_slot = -6,
    .frame_pointer = 10,
};
