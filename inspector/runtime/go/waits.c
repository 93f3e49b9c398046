#include "inspector/runtime/go/waits.h"

#include "base/clock.h"

/* The numbers of the reasons change with the release, but the first two have stayed. */
static uint64_t find_reasons(struct go_program *program)
{
    static const char second[] = "GC assist marking";
    struct range data = program->modules.items[0].data[0].range;
    for (uint64_t at = data.start; at + 32 <= data.end; at += 8) {
        if (go_word(program, at + 24) != sizeof second - 1 || go_word(program, at + 8))
            continue;
        AUTO_FREE char *text = go_read_text(program, go_word(program, at + 16), sizeof second - 1);
        if (strcmp(text, second) == 0)
            return at;
    }
    return 0;
}

/* In `memstats`, from the calendar time of the last collection on. */
enum { PAUSES = 256, PAUSE_ENDS = 16 + 8 * PAUSES, COUNT = PAUSE_ENDS + 8 * PAUSES };
enum { OWN_TIME = COUNT + 16 };

static bool is_time_of_collection(void *context, uint64_t address, uint64_t time)
{
    struct go_program *program = context;
    if (time >> 60 != 1)
        return false;
    uint64_t count = go_number(program, address + COUNT, 4);
    return count && go_word(program, address + PAUSE_ENDS + 8 * ((count - 1) % PAUSES)) == time;
}

void go_waits_read(struct go_state *go, struct go_waits *out)
{
    const struct snapshot *snapshot = go_snapshot(go);
    *out = (struct go_waits){go, .reasons = find_reasons(&go->program)};
    uint64_t found = go_find_global(&go->program, is_time_of_collection, &go->program);
    if (!found)
        return;
    /* The time of a core is only that of its file. */
    uint64_t then = go_word(&go->program, found);
    out->now = go_word(&go->program, found + OWN_TIME) +
               (snapshot_is_from_core(snapshot) ? 0 : snapshot->taken - MIN(snapshot->taken, then));
}

const char *go_wait_reason(struct go_waits *waits, uint64_t goroutine)
{
    enum { LONGEST = 64 };
    struct go_program *program = &waits->go->program;
    uint8_t number = (uint8_t)go_read(waits->go, goroutine, G_WAIT_REASON);
    if (!waits->texts[number]) {
        uint64_t at = waits->reasons + 16UL * number;
        AUTO_FREE char *text = go_read_text(program, waits->reasons ? go_word(program, at) : 0,
                                            MIN(go_word(program, at + 8), LONGEST));
        waits->texts[number] = *text ? names_keep(&program->texts, text) : "waiting";
    }
    return waits->texts[number];
}

uint64_t go_wait_time(const struct go_waits *waits, uint64_t goroutine)
{
    uint64_t since = go_read(waits->go, goroutine, G_WAITING_SINCE);
    return since && since < waits->now ? waits->now - since : 0;
}
