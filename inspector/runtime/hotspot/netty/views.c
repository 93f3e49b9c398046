#include "inspector/runtime/hotspot/netty/views.h"

#include "inspector/runtime/hotspot/classes.h"
#include "symbols/hotspot/method.h"

/* In old releases, which have no ReferenceCountUpdater, an odd count can be an ordinary one. */
uint32_t netty_find_view_state(const struct jvm *jvm, uint64_t class, const char *name)
{
    if (!ends_with(name, "netty.buffer.AbstractPooledDerivedByteBuf"))
        return 0;
    struct field_iterator iterator =
        classes_fields(jvm, hotspot_read(&jvm->vm, class, VM_CLASS_SUPER));
    uint32_t offset = 0;
    bool is_doubled = false;
    for (struct class_field field; classes_next_field(&iterator, &field);) {
        char text[32], type[256];
        hotspot_symbol_text(&jvm->vm, field.name, sizeof text, text);
        hotspot_symbol_text(&jvm->vm, field.signature, sizeof type, type);
        is_doubled |= ends_with(type, "/ReferenceCountUpdater;");
        if (strcmp(text, "refCnt") == 0 && *type == 'I' && !field.is_static)
            offset = field.offset;
    }
    return is_doubled && offset % 4 == 0 ? offset : 0;
}
