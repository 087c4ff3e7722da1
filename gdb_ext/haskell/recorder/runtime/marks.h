/* Cmm macros that read and set marks, for the .cmm files. */

#include "Cmm.h"
#include "layout.h"
#include "events.h"

import CLOSURE fun_step;
import CLOSURE stg_fun_check_site;

/* Any register may hold a result. From 9.12 on, a jump must say which kinds it keeps. */
#if __GLASGOW_HASKELL__ >= 912
#define RESULTS SCALAR_ARG_REGS
#else
#define RESULTS [*]
#endif

#define BARE(site)         ((site) & ~STAGE_MASK)
#define FLAGS_OF(bare)     TO_W_(I8[(bare) + SITE_FLAGS_AT])
#define FLAGS(site)        FLAGS_OF(BARE(site))
#define RESULT_FLAGS(bare) TO_W_(I8[(bare) + SITE_RESULTS_AT])
#define SITE(mark)  W_[(mark) + 8]
#define STATE(mark) W_[(mark) + 16]
#define NODE(mark)  W_[(mark) + 24]
#define CALL_BY(table, node) W_[(node) + WDS(TO_W_(%INFO_PTRS(table)) + TO_W_(%INFO_NPTRS(table)))]
#define READ_CALL(mine, node) mine = %GET_STD_INFO(node); mine = CALL_BY(mine, node);

#define STEP_NUMBER W_[fun_step]
#define SHOWN_MARK  W_[fun_step + 8]
#define SHOWN_CODE  W_[fun_step + 16]
#define SAVED_R6    W_[fun_step + 24]
#define STEP_BITS   ((1 << STATE_HEIGHT_SHIFT) - (1 << STATE_STEP_SHIFT))
#define TRACE_BITS  (STATE_IS_TRACED | STATE_IS_URGENT)
#define STEP_OF(state)   (((state) & STEP_BITS) >> STATE_STEP_SHIFT)
#define IS_AWAITED(mark) (STEP_NUMBER != 0 && STEP_OF(STATE(mark)) == STEP_NUMBER)

/* The parts of a wide unboxed tuple that have no register lie on top of the mark. */
#define FIND_MARK(mark)                                                         \
    mark = Sp;                                                                  \
  find: if (W_[mark] != stg_fun_mark_info) { mark = mark + 8; goto find; }

/* The frame fits in the words that the runtime reserves beneath SpLim. */
#define RETRY(entry, fourth, fifth, sixth)                                      \
    Sp_adj(-8);                                                                 \
    Sp(0) = stg_fun_retry_info; Sp(1) = entry; Sp(2) = R1; Sp(3) = R2;          \
    Sp(4) = R3; Sp(5) = fourth; Sp(6) = fifth; Sp(7) = sixth;                   \
    jump stg_gc_noregs [];

#define NEED_STACK if (Sp - MARK_BYTES < SpLim) (likely: False) { goto no_room; }
#define NEED_HEAP(bytes)                                                        \
    Hp = Hp + (bytes);                                                          \
    if (Hp > HpLim) (likely: False) { HpAlloc = (bytes); goto no_room; }

/* Tail calls stack their marks up to this many. Then the middle ones go, which leaves the oldest
   three and the newest two. */
#define MOST_MARKS 8
#define OLDEST_MARKS 3

/* Pushes a mark, or replaces the one on top if that belongs to the same call. A mark is only ever
   written beneath Sp, so that a debugger which interrupts this never reads half of one.
   `call_of_node` sets `mine`, unless that is set already. */
#define SET_MARK(site, bare, node, call_of_node, first_run)                     \
    W_ state, under, event;                                                     \
    state = 0;                                                                  \
    if (Sp(0) == stg_fun_mark_info) {                                           \
        if ((FLAGS_OF(bare) & SITE_IS_ENTRY) == 0) {                            \
            under = NODE(Sp);                                                   \
            if (under == node) { goto same_call; }                              \
            READ_CALL(event, under)                                             \
            call_of_node                                                        \
            if (event != mine) { goto other_call; }                             \
          same_call:                                                            \
            if ((FLAGS(SITE(Sp)) & SITE_IS_KEPT) == 0 || (SITE(Sp) & STAGE_MASK) == STAGE_RUNNING) { \
                event = OWN(OWN_NEXT);                                          \
                state = TAGGED(EVENT_MOVE + first_run, STATE(Sp) & ~STEP_BITS); \
                W_[event + EVENT_FIRST] = SITE(Sp); W_[event + EVENT_SECOND] = under; \
                Sp = NTH(1);                                                    \
                goto marked;                                                    \
            }                                                                   \
        }                                                                       \
      other_call:                                                               \
        state = (STATE(Sp) & STATE_BENEATH) + 1;                                \
        if (state == MOST_MARKS) (likely: False) {                              \
            DROP_MIDDLE_MARKS                                                   \
        }                                                                       \
    }                                                                           \
    under = OWN(OWN_HEIGHT) + 1; OWN(OWN_HEIGHT) = under;                       \
    state = state | (under << STATE_HEIGHT_SHIFT);                              \
    W_[NTH(-1)] = stg_fun_mark_info; STATE(NTH(-1)) = state;                    \
    event = OWN(OWN_NEXT); state = TAGGED(EVENT_PUSH + first_run, state);       \
  marked:                                                                       \
    SITE(NTH(-1)) = site; NODE(NTH(-1)) = node;                                 \
    Sp = NTH(-1);                                                               \
    LOG(event, site, node, state)

/* The marks of a run all exit together, so any of them can wait for a step or end a trace. The end
   of a chunk may have cut the run short, and then the count starts again. */
#define NTH(number) (Sp + MARK_BYTES * (number))
#define DROPPED (MOST_MARKS - OLDEST_MARKS - 2)
#define DROP_MIDDLE_MARKS                                                       \
    state = 0;                                                                  \
    under = Sp;                                                                 \
  counting:                                                                     \
    if (W_[under] == stg_fun_mark_info) {                                       \
        under = under + MARK_BYTES; state = state + 1;                          \
        if (state < MOST_MARKS) { goto counting; }                              \
        under = NTH(DROPPED + 2);                                               \
        state = STATE(NTH(2)) | STATE(NTH(3)) | STATE(NTH(4));                  \
        STATE(under) = STATE(under) | STATE_HAS_GAP | (state & TRACE_BITS);     \
        if (STEP_NUMBER != 0) {                                                 \
            state = 0;                                                          \
          waiting:                                                              \
            if (IS_AWAITED(NTH(state))) { AWAIT(under) }                        \
            state = state + 1;                                                  \
            if (state < DROPPED + 2) { goto waiting; }                          \
        }                                                                       \
        Sp = under;                                                             \
        under = STATE(under) >> STATE_HEIGHT_SHIFT;                             \
        MOVE_MARK(1) MOVE_MARK(2)                                               \
        Sp = NTH(-2);                                                           \
        OWN(OWN_HEIGHT) = under + 2;                                            \
        state = STATE_HAS_DROPPED | (OLDEST_MARKS + 2);                         \
    }
#define MOVE_MARK(above)                                                        \
    SITE(NTH(-above)) = SITE(NTH(-above - DROPPED));                            \
    NODE(NTH(-above)) = NODE(NTH(-above - DROPPED));                            \
    STATE(NTH(-above)) = (STATE(NTH(-above - DROPPED)) & (TRACE_BITS | STATE_GOT_NAN)) \
        | (OLDEST_MARKS - 1 + above) | ((under + above) << STATE_HEIGHT_SHIFT);
#define AWAIT(mark) STATE(mark) = (STATE(mark) & ~STEP_BITS) | (STEP_NUMBER << STATE_STEP_SHIFT);

/* A stub ends by jumping to R6, with the call's function and arguments in R1 to R4. */
#define THROUGH_STUB(bare, continuation)                                        \
    R6 = continuation;                                                          \
    if ((STEP_NUMBER | (RESULT_FLAGS(bare) & SITE_IS_TRACED)) != 0) (likely: False) { \
        jump stg_fun_check_site [R1, R2, R3, R4, R6];                           \
    }                                                                           \
    jump (bare) [R1, R2, R3, R4, R6];
