/* What the C files of the probes' runtime share. */
#pragma once

#include "Rts.h"

#include "layout.h"

typedef struct {
    StgHeader header;
    StgClosure *outer;
    StgClosure *words[]; /* The values, then the link, and then the call number. */
} Node;

typedef struct {
    StgHeader header;
    StgWord site;
    StgWord state;
    Node *node;
} Mark;

extern const StgInfoTable stg_fun_mark_info;

/* The number of the step that the debugger is taking; zero if there is none. */
extern StgWord fun_step[];

static inline bool is_mark(StgPtr frame)
{
    return *frame == (StgWord)&stg_fun_mark_info;
}

static inline bool is_awaited(StgPtr mark)
{
    return fun_step[0] && ((Mark *)mark)->state >> STATE_STEP_SHIFT == fun_step[0];
}

static inline StgWord frame_type(StgPtr frame)
{
    return get_ret_itbl((StgClosure *)frame)->i.type;
}

static inline StgWord value_count(const Node *node)
{
    const StgInfoTable *table = get_itbl((const StgClosure *)node);
    return table->layout.payload.ptrs + table->layout.payload.nptrs - 3;
}
