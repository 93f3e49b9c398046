/* The sentences of a finding. They are made last, and nothing reads them but the user. */
#ifndef INSPECTOR_FINDINGS_WORDING_WORDING_H
#define INSPECTOR_FINDINGS_WORDING_WORDING_H

#include "inspector/findings/findings.h"

struct wording {
    const struct model *model;
    const struct findings *findings;
    const struct finding *finding;
    char *summary;              /* goes on from the size: "held by ..." */
    string_list detail, advice; /* sentences; there may be no detail */
    bool is_harmless;           /* there is nothing to do, and `advice` says only that */
};

/* Fills in the sentences, once the first three members are set. */
void wording_write(struct wording *wording);
void wording_deinit(struct wording *wording);

/* The rest is shared by the files wording*.c. */

void wording_write_owner(struct wording *wording);
void wording_write_lost_buffers(struct wording *wording);
void wording_describe_buffers(struct wording *wording, uint32_t owner);
/* Writes all sentences and returns true, if the owner is a pool or mostly holds a pool's buffers.
 */
bool wording_write_pooled(struct wording *wording, uint32_t owner);
void wording_write_pins(struct wording *wording);
void wording_write_free(struct wording *wording);
void wording_write_outside(struct wording *wording);
void wording_blame_huge_pages(struct wording *wording); /* amends the other sentences */
void wording_write_unused_heap(struct wording *wording);
/* Whether a collector normally has this much garbage or free space. */
bool wording_is_usual_room(const struct wording *wording);
void wording_describe_objects(struct wording *wording, uint32_t owner);
void wording_advise_on_objects(struct wording *wording);
const char *wording_cure_for_step(const struct managed_step *step); /* as a command to the reader */
void wording_describe_tasks(struct wording *wording, uint32_t owner);

/* What the runtime advises for the step that has most of the finding's objects, or NULL. */
const char *wording_runtime_advice(const struct wording *wording);

/* These two return whether they have said what to do. The second then sets the summary too. */
bool wording_write_fields(struct wording *wording);
bool wording_write_cycles(struct wording *wording);
void wording_suggest_debug_file(struct wording *wording);

/* The caller frees it. */
char *wording_summarize_unreached(enum verdict verdict, uint64_t blocks);

/* REASON may be NULL. */
void wording_say_harmless(struct wording *wording, const char *reason);

/* Suggests a recording with SENTENCE, unless the finding has a recorded stack already. */
static inline void wording_suggest_recording(struct wording *wording, const char *sentence)
{
    const struct runtime_instance *managed = wording->model->regions->managed;
    if (!wording->finding->stack_bytes && !(managed && managed->lacks_malloc))
        string_list_add(&wording->advice, "%s", sentence);
}

#endif
