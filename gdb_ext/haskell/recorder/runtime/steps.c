/* Decides within the program which sites a step may end at, so that the others cost no stop.

   The debugger writes `fun_step` as a step begins, and clears its first word when the step ends. If
   the debugger dies in between, the program only runs more slowly. */

#include "probes.h"

enum { MAX_RULES = 128, MAX_PASSED_FRAMES = 64 };

typedef struct {
    StgWord call;      /* Zero for any call. */
    StgWord low, high; /* A range of sites, without its end. */
    StgWord is_tail;   /* Whether only a tail call of the awaited mark's code counts. */
} Rule;

typedef struct {
    StgWord number;
    StgWord shown_mark, shown_code, saved_register; /* See stg_fun_at_return. */
    StgWord thread;                                 /* Zero for any thread. */
    StgWord count;
    Rule rules[MAX_RULES];
} Step;

StgWord fun_step[sizeofW(Step)];

/* Whether the frames down to the awaited mark only pass a result on, or run it as an action. */
static bool is_tail_call(StgPtr frame)
{
    for (int passed = 0; passed < MAX_PASSED_FRAMES; passed++) {
        if (frame_type(frame) == UNDERFLOW_FRAME) {
            frame = ((StgUnderflowFrame *)frame)->next_chunk->sp;
        }
        if (is_mark(frame) && is_awaited(frame)) return true;
        bool applies = *frame == (StgWord)&stg_ap_v_info || *frame == (StgWord)&stg_ap_p_info
                       || *frame == (StgWord)&stg_ap_pv_info;
        if (!is_mark(frame) && !applies && frame_type(frame) != UPDATE_FRAME) return false;
        frame += stack_frame_sizeW((StgClosure *)frame);
    }
    return false;
}

StgWord fun_step_wants(Mark *mark, StgTSO *thread)
{
    const Step *step = (const Step *)fun_step;
    StgWord site = mark->site & ~(StgWord)STAGE_MASK;
    if (!(((const StgWord8 *)site)[SITE_FLAGS_AT] & SITE_IS_STEP)) return false;
    if (step->thread && step->thread != thread->id) return false;
    StgWord call = (StgWord)mark->node->words[value_count(mark->node) + 1];
    for (StgWord number = 0; number < step->count; number++) {
        const Rule *rule = &step->rules[number];
        if (site < rule->low || site >= rule->high) continue;
        if (rule->call && rule->call != call) continue;
        if (!rule->is_tail || is_tail_call((StgPtr)mark)) return true;
    }
    return false;
}
