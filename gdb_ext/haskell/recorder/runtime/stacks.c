/* Keeps marks from making a stack grow that would otherwise stay small.

   The runtime merges update frames that touch, and cancels a change of mask against the one directly
   beneath. Loops such as `foldr (&&)` depend on that, and marks would keep those frames apart. */

#include "probes.h"

#include <string.h>

void __real_threadPaused(Capability *capability, StgTSO *thread);

/* A smaller stack keeps all its marks, for the sake of backtraces, or else those that are traced. */
enum { DEEP_WORDS = 8192, DEEP_WORDS_IF_TRACED = 1 << 20 };

static bool is_mask_frame(StgPtr frame)
{
    return *frame == (StgWord)&stg_maskAsyncExceptionszh_ret_info
           || *frame == (StgWord)&stg_maskUninterruptiblezh_ret_info
           || *frame == (StgWord)&stg_unmaskAsyncExceptionszh_ret_info;
}

static bool is_deeper(const StgTSO *thread, StgWord words)
{
    StgWord limit = RtsFlags.GcFlags.maxStkSize;
    return thread->tot_stack_size > words || (limit && thread->tot_stack_size > limit / 2);
}

/* Returns the first frame after some marks, or the first of them if they must stay. A step or a trace
   may wait for one, and a trace knows the mark above them by its height. */
static StgPtr after_marks(const Mark *above, StgPtr first, StgWord32 kept_state)
{
    if (above && above->state & kept_state) return first;
    StgPtr frame = first;
    for (; is_mark(frame); frame += sizeofW(Mark)) {
        if (is_awaited(frame) || ((Mark *)frame)->state & kept_state) return first;
    }
    return frame;
}

/* The mark above some that are removed takes their place, so that the history sees them end. */
static void take_height(Mark *above, StgPtr first, StgPtr end)
{
    if (above && first != end) above->height = ((Mark *)end - 1)->height;
}

/* Removes the marks between two update frames, and a mask frame with the marks that part it from the
   next. Returns whether anything went. Like threadPaused, it ends at a frame that an earlier pause
   has seen. */
static bool close_gaps(StgStack *stack, StgWord32 kept_state)
{
    StgPtr end = stack->stack + stack->stack_size;
    StgPtr frame = stack->sp, kept = stack->sp; /* Frames move to `kept`, and later back as one. */
    Mark *above = NULL;
    while (frame < end && *frame != (StgWord)&stg_marked_upd_frame_info) {
        StgWord size = stack_frame_sizeW((StgClosure *)frame);
        StgPtr next = frame + size;
        if (frame_type(frame) == UPDATE_FRAME) {
            StgPtr beneath = after_marks(above, next, kept_state);
            if (frame_type(beneath) == UPDATE_FRAME) {
                take_height(above, next, beneath);
                next = beneath;
            }
        } else if (is_mask_frame(frame)) {
            StgPtr beneath = after_marks(above, next, kept_state);
            if (beneath != next && is_mask_frame(beneath)) {
                take_height(above, next, beneath);
                frame = beneath;
                continue;
            }
        }
        if (kept != frame) memmove(kept, frame, size * sizeof(StgWord));
        if (is_mark(kept)) above = (Mark *)kept;
        kept += size;
        frame = next;
    }
    StgWord freed = frame - kept;
    if (freed) {
        memmove(stack->sp + freed, stack->sp, (kept - stack->sp) * sizeof(StgWord));
        stack->sp += freed;
    }
    return freed;
}

void __wrap_threadPaused(Capability *capability, StgTSO *thread)
{
    bool may_squeeze = RtsFlags.GcFlags.squeezeUpdFrames && thread->what_next != ThreadKilled
                       && thread->what_next != ThreadComplete;
    StgWord32 kept_state = is_deeper(thread, DEEP_WORDS_IF_TRACED) ? 0 : STATE_IS_TRACED;
    bool has_shrunk = may_squeeze && is_deeper(thread, DEEP_WORDS)
                      && close_gaps(thread->stackobj, kept_state);
    __real_threadPaused(capability, thread);
    if (has_shrunk) thread->flags |= TSO_SQUEEZED; /* So that an overflow adds no chunk. */
    fun_note_pause(capability, thread);
}
