/* The sentences on what a runtime's threads hold: waiting tasks, and the runtime's own advice. */
#include "base/units.h"
#include "inspector/findings/wording/wording.h"

void wording_describe_tasks(struct wording *wording, uint32_t owner)
{
    const struct ownership *ownership = wording->model->ownership;
    const struct managed_heap *heap = ownership->references.heap;
    uint64_t count = 0, stack_bytes = 0;
    VECTOR_EACH (tasks, &heap->tasks) {
        const struct claim_step *root = &ownership->claims->steps.items[tasks->root];
        if (root->is_kept && root->owner == owner) {
            count += tasks->count;
            stack_bytes += tasks->stack_bytes;
        }
    }
    uint64_t bytes = wording->finding->allocated_bytes;
    if (count)
        string_list_add(&wording->detail,
                        "%s %s waiting, with %s of stack and %s in locals and fields.",
                        units_of(count, wording->model->regions->managed->runtime->task_name).text,
                        count == 1 ? "is" : "are", units_size(stack_bytes).text,
                        units_size(bytes - MIN(bytes, stack_bytes)).text);
}

const char *wording_runtime_advice(const struct wording *wording)
{
    const struct ownership *ownership = wording->model->ownership;
    const struct managed_heap *heap = ownership->references.heap;
    const struct managed_step *heaviest = NULL;
    for (size_t i = 1; i < ownership->claims->steps.count; i++)
        if ((!heaviest || heap->steps.items[i].bytes > heaviest->bytes) &&
            findings_has_step(wording->findings, wording->finding, ownership,
                              ownership->claims->steps.items[i].path_step))
            heaviest = &heap->steps.items[i];
    return heaviest ? heaviest->advice : NULL;
}
