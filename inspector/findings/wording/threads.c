/* The sentences on what a runtime's threads hold: waiting tasks, and the runtime's own advice. */
#include "base/units.h"
#include "inspector/findings/wording/wording.h"

static void describe_wait(const struct managed_tasks *most, uint64_t count, string_list *detail)
{
    AUTO_FREE char *time =
        most->longest_wait
            ? concat(", the oldest for at least ", units_duration(most->longest_wait).text, NULL)
            : xstrdup("");
    string_list_add(detail, "%s in the state `%s`%s%s%s.",
                    most->count == count ? "They are" : "The largest group of them is", most->wait,
                    most->place ? " in " : "", most->place ? most->place : "", time);
    if (most->creator)
        string_list_add(detail, "They were started by %s.", most->creator);
}

void wording_describe_tasks(struct wording *wording, uint32_t owner)
{
    const struct ownership *ownership = wording->model->ownership;
    const struct managed_heap *heap = ownership->references.heap;
    uint64_t count = 0, stack_bytes = 0;
    const struct managed_tasks *most = NULL;
    VECTOR_EACH (tasks, &heap->tasks) {
        const struct claim_step *root = &ownership->claims->steps.items[tasks->root];
        if (root->is_kept && root->owner == owner) {
            most = !most || tasks->count > most->count ? tasks : most;
            count += tasks->count;
            stack_bytes += tasks->stack_bytes;
        }
    }
    uint64_t bytes = wording->finding->allocated_bytes;
    /* One task that holds much is no leak of tasks. */
    if (count > 1 || (count && !most->wait))
        string_list_add(&wording->detail,
                        "%s %s waiting, with %s of stack and %s in locals and fields.",
                        units_of(count, wording->model->regions->managed->runtime->task_name).text,
                        count == 1 ? "is" : "are", units_size(stack_bytes).text,
                        units_size(bytes - MIN(bytes, stack_bytes)).text);
    if (most && most->wait && count > 1)
        describe_wait(most, count, &wording->detail);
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
