/* Cmm macros that add to a capability's history, and to its trace. history.c describes both. */

import CLOSURE fun_capabilities;
import CLOSURE fun_last_record;
import CLOSURE stg_fun_at_trace;

#define FIND_OWN                                                                \
    W_ own;                                                                     \
    own = fun_capabilities + TO_W_(Capability_no(MyCapability())) * CAPABILITY_BYTES;
#define OWN(field) W_[own + field]

/* The event is counted last, so that a debugger which interrupts this never reads half of one. */
#define TAGGED(kind, state) ((state) | ((kind) << (8 * (EVENT_KIND - EVENT_STATE))))
#define LOG(event, site, node, tagged)                                          \
    W_ following;                                                               \
    W_[event + EVENT_SITE] = site; W_[event + EVENT_NODE] = node;               \
    W_[event + EVENT_STATE] = tagged;                                           \
    following = event + EVENT_BYTES;                                            \
    if (following == OWN(OWN_END)) (likely: False) { following = OWN(OWN_FIRST); } \
    OWN(OWN_NEXT) = following;

/* The state must be without the number of a step. */
#define LOG_EXIT(mark, kind, state)                                             \
    W_ event;                                                                   \
    event = OWN(OWN_NEXT);                                                      \
    W_[event + EVENT_SECOND] = R1;                                              \
    LOG(event, SITE(mark), NODE(mark), TAGGED(kind, state))                     \
    OWN(OWN_HEIGHT) = ((state) >> STATE_HEIGHT_SHIFT) - 1;

/* Adds the latest event to the trace, and goes on to `next` through the debugger's trap if needed.
   The last record stays due, as the debugger holds a call's line back to give it its result.
   Serial numbers only put the records of several capabilities in order, so a race does no harm. */
#define TRACE(state, is_urgent, next)                                           \
    W_ latest, record, written;                                                 \
    latest = OWN(OWN_NEXT);                                                     \
    if (latest == OWN(OWN_FIRST)) { latest = OWN(OWN_END); }                    \
    latest = latest - EVENT_BYTES;                                              \
    written = OWN(OWN_WRITTEN);                                                 \
    record = OWN(OWN_RECORDS) + (written & (RECORD_COUNT - 1)) * RECORD_BYTES;  \
    W_[record + EVENT_SITE] = W_[latest + EVENT_SITE];                          \
    W_[record + EVENT_SECOND] = W_[latest + EVENT_SECOND];                      \
    W_[record + EVENT_NODE] = W_[latest + EVENT_NODE];                          \
    W_[record + EVENT_STATE] = state;                                           \
    I16[record + EVENT_KIND] = I16[latest + EVENT_KIND];                        \
    W_[fun_last_record] = W_[fun_last_record] + 1;                              \
    I32[record + EVENT_BYTES] = I32[own + OWN_RUN];                             \
    I32[record + EVENT_BYTES + 4] = I32[fun_last_record];                       \
    written = written + 1;                                                      \
    OWN(OWN_WRITTEN) = written; OWN(OWN_DUE) = written;                         \
    if (is_urgent || written - OWN(OWN_REPORTED) >= RECORD_COUNT - 1) {         \
        OWN(OWN_REPORTED) = written - 1; OWN(OWN_RESUME) = next;                \
        jump stg_fun_at_trace RESULTS;                                          \
    }                                                                           \
    jump next RESULTS;
