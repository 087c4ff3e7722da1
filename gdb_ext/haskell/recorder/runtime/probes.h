/* What the C files of the probes' runtime share. */
#pragma once

#include "Rts.h"

#include "layout.h"

#include <stddef.h>

typedef struct {
    StgHeader header;
    StgClosure *outer;
    StgClosure *words[]; /* The values, then the link, and then the call number. */
} Node;

typedef struct {
    StgHeader header;
    StgWord site;
    StgWord32 state, height;
    Node *node;
} Mark;

typedef struct {
    StgWord first;
    StgWord site;
    StgWord second;
    Node *node;
    StgWord16 flags;
    StgWord8 kind, is_old;
    StgWord32 height;
} Event;

typedef struct {
    Event event;
    StgWord32 thread, serial;
} Record;

/* A run is a stretch of one thread's events on one capability. A thread's runs are counted. */
typedef union {
    struct { StgWord32 thread, count; };
    StgWord word;
} Run;

typedef struct {
    StgWord newest;    /* The link to its newest node; see collector.c. */
    StgWord last_call; /* The low bits are the capability's number. */
    Event *next, *first, *end;
    StgWord height;    /* That of the top mark. */
    Run run;
    StgRegTable *registers;
    Record *records;
    /* Counts of records: all, those up to the last that cannot wait, and those that were offered. */
    StgWord written, due, reported;
    StgFunPtr resume; /* See stg_fun_at_trace. */
} __attribute__((aligned(CAPABILITY_BYTES))) Recorder;

_Static_assert(sizeof(Event) == EVENT_BYTES && sizeof(Record) == RECORD_BYTES
                   && offsetof(Recorder, resume) == OWN_RESUME, "layout.h must agree");

extern Recorder fun_capabilities[1 << CAPABILITY_BITS];
extern uint32_t n_capabilities;
extern const StgInfoTable stg_fun_mark_info;

void fun_start_history(void);
void fun_note_pause(Capability *capability, StgTSO *thread);
Mark *fun_first_mark(StgPtr frame, bool *is_too_deep);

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

static inline Event *before(const Recorder *own, Event *event)
{
    return (event == own->first ? own->end : event) - 1;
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
