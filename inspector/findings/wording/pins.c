/* The sentences on the class loaders that an owner keeps from being unloaded. */
#include "base/units.h"
#include "inspector/findings/wording/wording.h"

static char *name_loaders(const struct pinned *pinned)
{
    return pinned->loaders ? xstrdup(units_of(pinned->loaders, "class loader").text)
                           : xstrdup("generated classes");
}

static const char *verb_of(const struct managed_pin *pin)
{
    return pin->reason ? "pins" : pin->is_soft ? "softly refers to" : "may still refer to";
}

static void describe_classes(struct wording *wording)
{
    const struct pinned *pinned = &wording->finding->pinned;
    const struct managed_pin *pin = pinned->heaviest;
    const struct references *references = &wording->model->ownership->references;
    if (pin->loader_type)
        string_list_add(&wording->detail, "The loaders are of the class %s.", pin->loader_type);
    if (pin->reason)
        string_list_add(&wording->detail, "%s", pin->reason);
    string_list_add(&wording->detail,
                    "Their %s class%s about %s of metadata and %s of compiled code.",
                    units_count(pinned->classes).text, pinned->classes == 1 ? " has" : "es have",
                    units_size(pinned->metadata_bytes).text, units_size(pinned->code_bytes).text);
    if (pin->second_root)
        string_list_add(&wording->detail,
                        "%s also keeps some of these loaders, so both references must go.",
                        references_step(references, pin->second_root)->label);
}

static void write_main_part(struct wording *wording)
{
    const struct ownership *ownership = wording->model->ownership;
    const struct finding *finding = wording->finding;
    const struct tally *total = &finding->total;
    const struct managed_pin *pin = finding->pinned.heaviest;
    AUTO_FREE char *loaders = name_loaders(&finding->pinned);
    wording->summary =
        finding->verdict == VERDICT_AWAITING_GC
            ? format_text("awaiting a GC: %s that nothing refers to", loaders)
            : format_text("held by %s, which %s %s", finding->path.items[0], verb_of(pin), loaders);
    describe_classes(wording);
    if (total->objects)
        wording_describe_objects(wording,
                                 (uint32_t)(finding->root - ownership->roots.owners.items));
    if (total->blocks)
        string_list_add(&wording->detail, "%s is native memory, in %s.",
                        units_size(total->bytes - total->file_bytes - total->object_bytes).text,
                        units_of(total->blocks, "block").text);
    bool is_leak = pin->reason && finding->pinned.loaders;
    if (!is_leak && finding->bytes < MAX(MIB, wording->model->regions->resident_bytes / 50))
        wording_say_harmless(wording, NULL);
    else
        string_list_add(&wording->advice, "%s", pin->cure);
}

static void add_smaller_part(struct wording *wording)
{
    const struct pinned *pinned = &wording->finding->pinned;
    CLEANUP(string_list_deinit) string_list steps = {0};
    references_path(&wording->model->ownership->references, pinned->heaviest->step, &steps);
    AUTO_FREE char *path = string_list_join(&steps, " > ");
    AUTO_FREE char *loaders = name_loaders(pinned);
    string_list_add(&wording->detail, "%s of it belongs to %s that it %s: %s.",
                    units_size(pinned->bytes).text, loaders, verb_of(pinned->heaviest), path);
    describe_classes(wording);
    if (!pinned->heaviest->reason || !pinned->loaders)
        return;
    if (wording->is_harmless)
        string_list_deinit(&wording->advice);
    wording->is_harmless = false;
    string_list_add(&wording->advice, "%s", pinned->heaviest->cure);
}

void wording_write_pins(struct wording *wording)
{
    if (wording->finding->pinned.is_main_part) {
        write_main_part(wording);
        return;
    }
    wording_write_owner(wording);
    add_smaller_part(wording);
}
