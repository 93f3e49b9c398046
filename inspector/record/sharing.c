#include "inspector/record/sharing.h"

#include "inspector/record/recording.h"

#define TICK (SECOND / RECORDER_TICKS_A_SECOND)
/* Several years. The ticks share a word with the state. */
#define MAX_TICKS (UINT32_C(1) << (RECORDER_ORDER_STATE_SHIFT - 1))

struct order {
    enum recorder_state state;
    uint32_t ticks; /* from now, until it stops by itself; 0 for never */
};

static uint32_t ticks_of(uint64_t duration)
{
    return duration ? (uint32_t)MIN(duration / TICK + 1, MAX_TICKS) : 0;
}

static uint32_t current_tick(const struct shared_recording *recording)
{
    return recording_tick_at(&recording->status.header, clock_calendar());
}

static struct order order_until(const struct shared_recording *recording, uint32_t state,
                                uint32_t deadline)
{
    uint32_t now = current_tick(recording);
    if (recording->status.header.state == RECORDER_STOPPED || state > RECORDER_PAUSED ||
        (deadline && deadline <= now))
        return (struct order){RECORDER_STOPPED, 0};
    return (struct order){state, deadline ? deadline - now : 0};
}

static struct order current_order(const struct shared_recording *recording)
{
    const struct recorder_header *header = &recording->status.header;
    return order_until(recording, header->state, header->deadline);
}

/* While nobody waits, the recorder's own state is the standing order. */
static struct order standing_order(const struct shared_recording *recording)
{
    uint32_t word = recording->status.header.request.standing_order;
    return recording->users.own_end || recording_users_time_left(&recording->users)
               ? order_until(recording, word >> RECORDER_ORDER_STATE_SHIFT,
                             word % (UINT32_C(1) << RECORDER_ORDER_STATE_SHIFT))
               : current_order(recording);
}

static struct error *ask(struct shared_recording *recording, struct order order)
{
    return control_request(recording->process, recording->options,
                           (struct recorder_request){0, recording->sample_bytes,
                                                     recording->cap_bytes, order.state,
                                                     .ticks_allowed = order.ticks},
                           &recording->status);
}

/* Updates the recorder to satisfy both the standing order and the waiting users. */
static struct error *apply_order(struct shared_recording *recording, struct order standing)
{
    struct order wanted = standing, current = current_order(recording);
    uint32_t waited_for = ticks_of(recording_users_time_left(&recording->users));
    if (waited_for) {
        bool is_open_ended = standing.state != RECORDER_STOPPED && !standing.ticks;
        wanted =
            (struct order){RECORDER_RECORDING, is_open_ended ? 0 : MAX(standing.ticks, waited_for)};
    }
    /* A new deadline needs no remote call, unless the recorder may be stopping itself right now. */
    if (wanted.state != current.state || wanted.state == RECORDER_STOPPED ||
        (current.ticks && current.ticks < RECORDER_TICKS_A_SECOND))
        TRY(ask(recording, wanted));
    uint32_t now = current_tick(recording);
    if (wanted.state != RECORDER_STOPPED)
        control_set_deadline(recording->process, &recording->status.header,
                             wanted.ticks ? now + wanted.ticks : 0,
                             (uint32_t)standing.state << RECORDER_ORDER_STATE_SHIFT |
                                 (standing.ticks ? now + standing.ticks : 0));
    return NULL;
}

struct error *sharing_lock(struct shared_recording *recording)
{
    recording_users_lock(&recording->users);
    return control_status(recording->process, recording->options, &recording->status);
}

void sharing_unlock(const struct shared_recording *recording)
{
    recording_users_unlock(&recording->users);
}

struct error *sharing_order(struct shared_recording *recording, enum recorder_state state,
                            uint64_t duration)
{
    struct order standing = standing_order(recording), order = {state, ticks_of(duration)};
    /* If there is no standing order to stop, `record stop` stops the recording for all users. */
    if (state == RECORDER_STOPPED && standing.state == RECORDER_STOPPED)
        return ask(recording, order);
    if (standing.state == RECORDER_RECORDING && order.ticks)
        order.ticks = standing.ticks ? MAX(standing.ticks, order.ticks) : 0;
    return apply_order(recording, order);
}

struct error *sharing_join(struct shared_recording *recording, uint64_t duration)
{
    struct order standing = standing_order(recording);
    recording_users_set(&recording->users, MIN(duration, MAX_TICKS * TICK));
    return apply_order(recording, standing);
}

struct error *sharing_leave(struct shared_recording *recording)
{
    struct order standing = standing_order(recording);
    recording_users_set(&recording->users, 0);
    /* A recording that was stopped for everyone is not started again for the others. */
    if (recording->status.header.state == RECORDER_STOPPED)
        return recording->status.is_loaded ? ask(recording, standing) : NULL;
    return apply_order(recording, standing);
}
